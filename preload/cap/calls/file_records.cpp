#include "preload/cap/calls/file_records.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "preload/cap/library_pages.hpp"
#include "preload/cap/next_call.hpp"
#include "swap/own_process.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

ssize_t move_at(Parts window, const Stream& file, off_t offset, int flags) {
  const int count = static_cast<int>(window.size());
  return file.access == detail::Access::Write
             ? call_next<"preadv2", ssize_t>(file.descriptor, window.data(), count, offset, flags)
             : call_next<"pwritev2", ssize_t>(file.descriptor, window.data(), count, offset, flags);
}

/// One write stops short at the limit on a file's size, where a further one would raise a signal.
ssize_t move_windows_at(Parts parts, const Stream& file, off_t offset, int flags) {
  const std::size_t limit =
      file.access == detail::Access::Read ? detail::largest_file_bytes() : SIZE_MAX;
  return move_in_windows(parts, file, [&](Parts window, std::size_t done) -> ssize_t {
    if (done != 0 && offset + done >= limit) return 0;
    return move_at(window, file, offset + static_cast<off_t>(done), flags);
  });
}

/// One step of the position claims the whole range, and what is not used of that is given back.
std::optional<ssize_t> move_at_position(Parts parts, const Stream& file, int flags) {
  const auto bytes = static_cast<off_t>(total_bytes(parts));
  const off_t end = lseek(file.descriptor, bytes, SEEK_CUR);
  if (end < 0) return std::nullopt;
  const ssize_t moved = move_windows_at(parts, file, end - bytes, flags);
  const detail::InsideTenure keeps_errno;
  if (moved != bytes) lseek(file.descriptor, std::max<off_t>(moved, 0) - bytes, SEEK_CUR);
  return moved;
}

/// A mapping of a copy in a file, which the kernel can page during a call. Null if there is no
/// room.
void* copy_to_scratch_file(Parts parts) {
  const std::size_t bytes = total_bytes(parts);
  const int scratch = bytes <= detail::largest_file_bytes() ? make_scratch_file() : -1;
  const bool is_copied =
      scratch >= 0 && move_windows_at(parts, {scratch}, 0, 0) == static_cast<ssize_t>(bytes);
  if (is_copied) note_mapped_data();
  const detail::InsideTenure inside;
  void* const copy =
      is_copied ? mmap(nullptr, bytes, PROT_READ, MAP_SHARED, scratch, 0) : MAP_FAILED;
  if (scratch >= 0) close(scratch);
  return copy != MAP_FAILED ? copy : nullptr;
}

/// Nothing claims a range at a file's end, so this has to be a single call.
ssize_t append_record(Parts parts, const Stream& file, off_t offset, int flags) {
  const std::size_t bytes = total_bytes(parts);
  const iovec copy{is_small_enough_to_pin(bytes) ? nullptr : copy_to_scratch_file(parts), bytes};
  if (copy.iov_base == nullptr) {
    return call_on_window(parts, file.access, [&] { return move_at(parts, file, offset, flags); });
  }
  const ssize_t moved = move_at({&copy, 1}, file, offset, flags);
  const detail::InsideTenure inside;
  munmap(copy.iov_base, bytes);
  return moved;
}

}  // namespace

std::optional<ssize_t> move_as_one_record(Parts parts, const Stream& file, off_t offset,
                                          int flags) {
  struct stat status {};
  if (!may_be_swapped(parts) || is_one_window(parts, file) ||
      fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  const bool is_read = file.access == detail::Access::Write;
  const bool is_append =
      !is_read && ((flags & RWF_APPEND) != 0 || (fcntl(file.descriptor, F_GETFL) & O_APPEND) != 0);
  if (!is_append && offset >= 0) return move_windows_at(parts, file, offset, flags);
  // Files under /proc claim to be empty, and a seek in one makes it produce its text.
  if (is_read && status.st_size == 0) return std::nullopt;

  int cancel_state = PTHREAD_CANCEL_ENABLE;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  const std::optional<ssize_t> moved =
      is_append ? append_record(parts, file, offset, flags) : move_at_position(parts, file, flags);
  pthread_setcancelstate(cancel_state, nullptr);
  return moved;
}

}  // namespace tenure::preload
