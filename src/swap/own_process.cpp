#include "swap/own_process.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <new>
#include <optional>
#include <span>

#include "base/align.hpp"
#include "base/fork.hpp"
#include "swap/private_file.hpp"

namespace tenure::detail {
namespace {

// The bits of an entry in `pagemap`.
constexpr std::uint64_t kIsPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kIsSwappedOut = std::uint64_t{1} << 62;
constexpr std::uint64_t kIsOfFile = std::uint64_t{1} << 61;

class KeptFile {
 public:
  explicit constexpr KeptFile(const char* path) noexcept : path_(path) {}

  /// As `pread`. The file is that of the thread which opened it, and fails once that has ended.
  ssize_t read(void* buffer, std::size_t bytes, off_t offset) noexcept {
    const std::lock_guard guard(lock_);
    if (file_ && file_->is_intact()) {
      const ssize_t length = pread(file_->disk_file.descriptor, buffer, bytes, offset);
      if (length > 0) return length;
    }
    forget();
    const int opened = open(path_, O_RDONLY | O_CLOEXEC);
    if (opened < 0) return -1;
    const ssize_t length = pread(opened, buffer, bytes, offset);
    file_ = PrivateFile::duplicate({opened});
    close(opened);
    return length;
  }

  void reopen_next_time() noexcept {
    const std::lock_guard guard(lock_);
    forget();
  }

  void forget_in_child() noexcept {
    new (&lock_) Mutex();
    forget();
  }

 private:
  void forget() noexcept {
    if (file_) file_->close();
    file_.reset();
  }

  const char* path_;
  Mutex lock_;
  std::optional<PrivateFile> file_;
};

constinit KeptFile statm("/proc/thread-self/statm");
constinit KeptFile pagemap("/proc/thread-self/pagemap");

}  // namespace

ResidentMemory measure_resident_memory() noexcept {
  const auto measure = [] {
    std::array<char, 128> text;
    const ssize_t length = statm.read(text.data(), text.size(), 0);
    return parse_statm({text.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))});
  };
  const ResidentMemory resident = measure();
  if (resident.bytes != 0) return resident;
  statm.reopen_next_time();  // a main thread that has ended lingers, and has no memory
  return measure();
}

PageCensus take_census(Extent extent) noexcept {
  const std::size_t page_bytes = kernel_page_bytes();
  const std::size_t end = align_up(extent.end(), page_bytes) / page_bytes;
  std::array<std::uint64_t, 512> entries;
  PageCensus census;
  for (std::size_t page = extent.address / page_bytes; page < end; page += entries.size()) {
    const std::span<std::uint64_t> part(entries.data(), std::min(entries.size(), end - page));
    const auto offset = static_cast<off_t>(page * sizeof(std::uint64_t));
    if (pagemap.read(part.data(), part.size_bytes(), offset) !=
        static_cast<ssize_t>(part.size_bytes())) {
      return {.private_bytes = extent.bytes};
    }
    for (const std::uint64_t entry : part) {
      if ((entry & kIsPresent) != 0) census.resident_bytes += page_bytes;
      if ((entry & (kIsPresent | kIsSwappedOut)) != 0 && (entry & kIsOfFile) == 0) {
        census.private_bytes += page_bytes;
      }
    }
  }
  return census;
}

void open_process_files() noexcept {
  (void)measure_resident_memory();
  (void)take_census({0, 1});
}

void forget_process_files() noexcept {
  statm.forget_in_child();
  pagemap.forget_in_child();
}

}  // namespace tenure::detail
