#pragma once

#include <pthread.h>
#include <tenure/workspace/stats.hpp>

#include <atomic>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <optional>
#include <span>

#include "base/fork.hpp"
#include "base/futex.hpp"
#include "device/page_file.hpp"

namespace tenure::detail {

/// While it is pending, it and its memory are the queue's.
struct Transfer {
  PageFile::Direction direction = PageFile::Direction::Write;
  std::span<std::byte> memory;
  std::size_t offset = 0;
  int error = 0;  ///< an errno, which is ECANCELED if it was stopped half way
  std::atomic<bool> is_pending = false;
  std::atomic<bool> is_cancelled = false;
};

/// Runs transfers in order, on a thread that starts with the first. None of its calls waits for the
/// disk, except as noted. One caller at a time, except as noted.
class DiskQueue {
 public:
  /// Opens the file, so that a bad directory is reported at once.
  explicit DiskQueue(std::filesystem::path directory);
  DiskQueue(const DiskQueue&) = delete;
  DiskQueue& operator=(const DiskQueue&) = delete;
  /// No transfer may be pending.
  ~DiskQueue() { close(); }

  void start(Transfer& transfer);
  /// Has a pending transfer run next.
  void hurry(Transfer& transfer) noexcept;
  /// Takes the transfer back, or returns false if it is under way. It then ends soon.
  [[nodiscard]] bool cancel(Transfer& transfer) noexcept;
  /// Throws std::system_error for a transfer that has failed.
  [[noreturn]] void fail(const Transfer& transfer) const;

  /// To wait for a transfer, read this, see that it is still pending, and then call the next one.
  [[nodiscard]] std::uint32_t completions() const noexcept { return completions_; }
  /// Any thread may call these two at any time, and should hold no lock.
  void wait_for_completion(std::uint32_t completions_seen) noexcept;
  /// Gives back the disk space of a range that no transfer uses.
  void discard(std::size_t offset, std::size_t bytes) const noexcept;

  [[nodiscard]] bool has_file() const noexcept { return file_.has_value(); }

  /// In a forked child: drops the parent's file, thread and transfers.
  void forget_parent() noexcept;
  /// Ends the thread and closes the file. No transfer may be pending, or follow.
  void close() noexcept;

  /// Fills in the traffic and the waiting.
  void report(PagingStats& stats) const noexcept;

 private:
  void start_thread();
  void work() noexcept;
  int run(const Transfer& transfer) noexcept;
  void wake_worker() noexcept;

  std::filesystem::path directory_;
  std::optional<PageFile> file_;
  std::optional<pthread_t> thread_;
  ProcessStamp maker_;

  ForkSafeLock lock_{LockRank::Queue};  // guards these two
  std::deque<Transfer*> waiting_;
  bool is_stopping_ = false;

  // Direct I/O into memory that `fork` is making copy-on-write can land in the wrong process.
  ForkSafeLock transferring_{LockRank::Transfer};
  FutexWord calls_ = 0;
  FutexWord completions_ = 0;
  std::atomic<std::size_t> written_bytes_ = 0;
  std::atomic<std::size_t> read_bytes_ = 0;
  std::atomic<double> waited_seconds_ = 0;
};

}  // namespace tenure::detail
