#include "preload/cap/calls/file_records.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/process_status.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"
#include "preload/core/next_call.hpp"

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

/// Nothing claims a range at a file's end, so this has to be a single call. The kernel can page
/// frozen memory meanwhile.
ssize_t append_record(Parts parts, const Stream& file, off_t offset, int flags) {
  if (has_frames() && total_bytes(parts) > process_cap->limit().bytes() / 8) {
    for (const iovec& part : parts)
      frame_pager()->leave_to_kernel({detail::address_of(part.iov_base), part.iov_len});
  }
  return call_on_window(parts, file.access, [&] { return move_at(parts, file, offset, flags); });
}

}  // namespace

std::optional<ssize_t> move_as_one_record(Parts parts, const Stream& file, off_t offset,
                                          int flags) {
  struct stat status {};
  if (parts.size() > IOV_MAX || parts.data() == nullptr || detail::may_hold_locks ||
      is_one_window(parts, file) || fstat(file.descriptor, &status) != 0 ||
      !S_ISREG(status.st_mode)) {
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
