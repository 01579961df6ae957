#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <optional>
#include <span>
#include <string_view>

#include "os/private_file.hpp"
#include "os/ranked_mutex.hpp"

namespace tenure::detail {

/// A file of the kernel's that stays open, because a descriptor that came and went on a
/// thread of ours could take a number that the program was counting on.
class KeptFile {
 public:
  explicit constexpr KeptFile(const char* path) noexcept : path_(path) {}

  /// Returns `read(descriptor)`, which says whether it succeeded, and which runs under the lock.
  /// Until the file is kept, and on a thread with descriptors of its own, it is opened each time.
  template <class Read>
  bool use(Read read) noexcept {
    const std::lock_guard guard(lock_);
    if (file_ && file_->is_intact()) {
      if (read(file_->descriptor)) return true;
      // The file is that of the thread which opened it, and may fail once that has ended.
      reopen();
    }
    const int opened = open(path_, O_RDONLY | O_CLOEXEC);
    if (opened < 0) return false;
    const bool has_read = read(opened);
    close(opened);
    return has_read;
  }

  /// Call on a thread that has the program's descriptors.
  void keep_open() noexcept {
    const std::lock_guard guard(lock_);
    if (!file_ || !file_->is_intact()) reopen();
  }

  /// Call on a thread with a table of descriptors to itself, with which the file then ends.
  void keep_open_in_own_table() noexcept {
    const int opened = open(path_, O_RDONLY | O_CLOEXEC);
    struct stat status {};
    if (fstat(opened, &status) == 0) file_ = PrivateFile{opened, status.st_ino};
  }

  /// As much of its text as fits the buffer, which only this lock may guard.
  template <class Parse>
  bool parse(std::span<char> buffer, Parse parse_text) noexcept {
    return use([&](int file) {
      const long length = syscall(SYS_pread64, file, buffer.data(), buffer.size(), 0L);
      return length > 0 && parse_text(std::string_view(buffer.data(), length));
    });
  }

  void close_for_now() noexcept {
    const std::lock_guard guard(lock_);
    forget();
  }

  /// A forked child would otherwise be told about its parent.
  void forget_in_child() noexcept {
    lock_.reset();
    forget();
  }

 private:
  void reopen() noexcept {
    forget();
    file_ = PrivateFile::open(path_, O_RDONLY);
  }

  void forget() noexcept {
    if (file_) file_->close();
    file_.reset();
  }

  const char* path_;
  RankedMutex lock_{LockRank::KernelFile};
  std::optional<PrivateFile> file_;
};

}  // namespace tenure::detail
