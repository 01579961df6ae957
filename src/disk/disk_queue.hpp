#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>
#include <cstddef>
#include <deque>
#include <span>

#include "base/background_thread.hpp"
#include "base/fork.hpp"
#include "base/futex.hpp"
#include "base/linked_list.hpp"
#include "disk/disk_file.hpp"

namespace tenure::detail {

/// While it is pending, it and its memory are the queue's.
struct Transfer : ListLinks<Transfer> {
  DiskFile file;
  DiskFile::Direction direction = DiskFile::Direction::Write;
  std::span<std::byte> memory;
  std::size_t offset = 0;
  int error = 0;  ///< an errno, which is ECANCELED if it was stopped half way
  Seconds duration{};
  std::atomic<bool> is_pending = false;
  std::atomic<bool> is_cancelled = false;
};

/// Starts transfers in order, on threads of its own. Only `start_threads` allocates, and no call
/// waits for the disk, except as noted. One caller at a time, except as noted.
class DiskQueue {
 public:
  explicit DiskQueue(std::size_t threads);
  DiskQueue(const DiskQueue&) = delete;
  DiskQueue& operator=(const DiskQueue&) = delete;
  /// No transfer may be pending.
  ~DiskQueue() { stop_threads(); }

  /// Starts those that are not running, and returns 0 or the errno of `pthread_create`. This and
  /// the next may overlap with the other calls.
  [[nodiscard]] int start_threads() noexcept;
  /// Waits for the transfers that are under way. The others stay in the queue.
  void stop_threads() noexcept;
  /// In a forked child: drops the parent's threads and transfers.
  void forget_parent() noexcept;

  void add(Transfer& transfer) noexcept;
  /// Has a pending transfer run next.
  void hurry(Transfer& transfer) noexcept;
  /// Takes the transfer back, or returns false if it is under way. It then ends soon.
  [[nodiscard]] bool cancel(Transfer& transfer) noexcept;
  /// Takes a transfer that has not begun out of the queue, and the caller must then `run` it.
  [[nodiscard]] bool claim(Transfer& transfer) noexcept;

  /// To wait for a transfer, read this, see that it is still pending, and then call the next one.
  [[nodiscard]] std::uint32_t completions() const noexcept { return completions_; }
  /// Any thread may call these two at any time. They wait for the disk.
  void wait_for_completion(std::uint32_t completions_seen) noexcept;
  void run(Transfer& transfer) noexcept;

  [[nodiscard]] std::size_t written_bytes() const noexcept { return written_bytes_; }
  [[nodiscard]] std::size_t read_bytes() const noexcept { return read_bytes_; }
  /// In `wait_for_completion`.
  [[nodiscard]] double waited_seconds() const noexcept { return waited_seconds_; }

 private:
  struct Worker {
    explicit Worker(DiskQueue& owner) noexcept : queue(owner) {}

    DiskQueue& queue;
    // With signals blocked, SIGXFSZ also becomes an error.
    BackgroundThread thread{"tenure-disk", work, this};
    // Direct I/O into memory that `fork` is making copy-on-write can land in the wrong process.
    ForkSafeLock transferring{LockRank::Transfer};
  };

  static void work(void* worker) noexcept;
  void serve(Worker& worker) noexcept;
  int move_bytes(const Transfer& transfer) noexcept;
  void complete(Transfer& transfer, int error) noexcept;

  std::deque<Worker> workers_;
  ProcessStamp maker_;

  ForkSafeLock lock_{LockRank::Queue};  // guards these two
  LinkedList<Transfer> waiting_;
  bool is_stopping_ = false;

  FutexWord calls_ = 0;
  FutexWord completions_ = 0;
  std::atomic<std::size_t> written_bytes_ = 0;
  std::atomic<std::size_t> read_bytes_ = 0;
  std::atomic<double> waited_seconds_ = 0;
};

}  // namespace tenure::detail
