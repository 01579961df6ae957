#include "record/journal_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "os/direct_mapping.hpp"
#include "os/process_status.hpp"

namespace tenure::detail::journal {
namespace {

constexpr std::size_t kGrowthStep = std::size_t{64} << 10;

/// On Btrfs, each change would otherwise need new room.
void ask_to_rewrite_in_place(int file) noexcept {
  long flags = 0;
  if (ioctl(file, FS_IOC_GETFLAGS, &flags) != 0) return;
  flags |= FS_NOCOW_FL;
  ioctl(file, FS_IOC_SETFLAGS, &flags);
}

}  // namespace

JournalFile::JournalFile(const std::string& folder, const Header& first)
    : path_(fmt::format("{}/{}-XXXXXX{}", folder, first.process, kSuffix)) {
  const int made = mkostemps(path_.data(), static_cast<int>(kSuffix.size()), O_CLOEXEC);
  if (made < 0) throw std::system_error(errno, std::generic_category());
  file_ = PrivateFile::duplicate(made).value_or(PrivateFile());
  close(made);
  ask_to_rewrite_in_place(file_.descriptor);
  flock(file_.descriptor, LOCK_EX);
  int error = file_.descriptor < 0 ? EMFILE : grow(sizeof(Header));
  if (error == 0) {
    const long mapped = syscall(SYS_mmap, 0L, kMostBytes, long{kReadAndWrite}, long{MAP_SHARED},
                                long{file_.descriptor}, 0L);
    error = mapped == -1 ? errno : 0;
    first_ = pointer_to(mapped);
  }
  if (error != 0) {
    remove();
    if (file_.descriptor >= 0) file_.close();
    throw std::system_error(error, std::generic_category());
  }
  for (const int advice : {MADV_DONTFORK, MADV_RANDOM})
    advise({address_of(first_), kMostBytes}, advice);
  header() = first;
  header().version = kVersion;
  header().used_bytes = sizeof(Header);
  std::atomic_thread_fence(std::memory_order_release);
  header().magic = kMagic;
}

int JournalFile::grow(std::size_t bytes) noexcept {
  bytes = align_up(bytes, kGrowthStep);
  if (bytes > largest_file_bytes()) return EFBIG;
  if (!file_.is_intact()) return EBADF;
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate(file_.descriptor, static_cast<off_t>(file_bytes_),
                            static_cast<off_t>(bytes - file_bytes_));
  }
  if (error == 0) file_bytes_ = bytes;
  return error;
}

Id JournalFile::append_bytes(RecordType type, std::string_view content) noexcept {
  if (header().gap != Gap::None) return 0;
  const RecordStart start{type, static_cast<std::uint16_t>(sizeof start + content.size())};
  const Id id = header().used_bytes;
  const std::size_t end = id + align_up(start.bytes, 8);
  if (end > kMostBytes) return header().gap = Gap::JournalFull, 0;
  if (end > file_bytes_ && grow(end) != 0) return header().gap = Gap::DiskFull, 0;
  at<RecordStart>(id) = start;
  std::memcpy(first_ + id + sizeof start, content.data(), content.size());
  std::atomic_thread_fence(std::memory_order_release);
  header().used_bytes = static_cast<std::uint32_t>(end);
  return id;
}

void JournalFile::remove() const noexcept { unlink(path_.c_str()); }

}  // namespace tenure::detail::journal
