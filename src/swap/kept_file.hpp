#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <mutex>
#include <optional>

#include "swap/private_file.hpp"
#include "swap/ranked_mutex.hpp"

namespace tenure::detail {

/// A file under /proc/thread-self that stays open, because a descriptor that came and went on a
/// thread of ours could take a number that the program was counting on.
class KeptFile {
 public:
  explicit constexpr KeptFile(const char* path) noexcept : path_(path) {}

  /// Returns `read(descriptor)`, which says whether it succeeded, and which runs under the lock.
  /// The file is that of the thread which opened it and may fail once that has ended, so a failure
  /// gets a second try.
  template <class Read>
  bool use(Read read) noexcept {
    const std::lock_guard guard(lock_);
    if (file_ && file_->is_intact() && read(file_->disk_file.descriptor)) return true;
    forget();
    const int opened = open(path_, O_RDONLY | O_CLOEXEC);
    if (opened < 0) return false;
    file_ = PrivateFile::duplicate({opened});
    const bool has_read = read(opened);
    close(opened);
    return has_read;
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
  void forget() noexcept {
    if (file_) file_->close();
    file_.reset();
  }

  const char* path_;
  RankedMutex lock_{LockRank::KernelFile};
  std::optional<PrivateFile> file_;
};

}  // namespace tenure::detail
