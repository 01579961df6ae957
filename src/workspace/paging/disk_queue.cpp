#include "workspace/paging/disk_queue.hpp"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <utility>

#include "base/system_error.hpp"
#include "base/thread.hpp"

namespace tenure::detail {

DiskQueue::DiskQueue(std::filesystem::path directory)
    : directory_(std::move(directory)), file_(directory_) {}

void DiskQueue::start(Transfer& transfer) {
  if (!file_) file_.emplace(directory_);
  if (!thread_) start_thread();
  {
    const std::lock_guard guard(lock_);
    waiting_.push_back(&transfer);
    transfer.is_cancelled = false;
    transfer.is_pending = true;
  }
  wake_worker();
}

void DiskQueue::hurry(Transfer& transfer) noexcept {
  const std::lock_guard guard(lock_);
  const auto place = std::find(waiting_.begin(), waiting_.end(), &transfer);
  if (place != waiting_.end()) std::rotate(waiting_.begin(), place, place + 1);
}

bool DiskQueue::cancel(Transfer& transfer) noexcept {
  if (!transfer.is_pending) return true;
  const std::lock_guard guard(lock_);
  if (std::erase(waiting_, &transfer) == 0) {
    transfer.is_cancelled = true;
    return false;
  }
  transfer.error = ECANCELED;
  transfer.is_pending = false;
  ++completions_;  // another thread may be waiting for it
  futex_wake_all(completions_);
  return true;
}

void DiskQueue::fail(const Transfer& transfer) const {
  file_->fail(transfer.direction, transfer.memory.size(), transfer.error);
}

void DiskQueue::wait_for_completion(std::uint32_t completions_seen) noexcept {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  futex_wait(completions_, completions_seen);
  waited_seconds_ += std::chrono::duration<double>(Clock::now() - start).count();
}

void DiskQueue::discard(std::size_t offset, std::size_t bytes) const noexcept {
  file_->discard(offset, bytes);
}

void DiskQueue::forget_parent() noexcept {
  waiting_.clear();
  thread_.reset();
  file_.reset();
  maker_ = {};
}

void DiskQueue::close() noexcept {
  if (thread_ && !maker_.is_inherited()) {
    {
      const std::lock_guard guard(lock_);
      is_stopping_ = true;
    }
    wake_worker();
    pthread_join(*thread_, nullptr);
  }
  thread_.reset();
  file_.reset();
}

void DiskQueue::report(PagingStats& stats) const noexcept {
  stats.written_bytes = written_bytes_;
  stats.read_bytes = read_bytes_;
  stats.waited_seconds = waited_seconds_;
}

void DiskQueue::start_thread() {
  pthread_t thread{};
  const auto run_worker = [](void* queue) -> void* {
    static_cast<DiskQueue*>(queue)->work();
    return nullptr;
  };
  // With signals blocked, SIGXFSZ also becomes an error.
  if (const int error = start_thread_without_signals(thread, nullptr, run_worker, this)) {
    throw SystemError(error, "cannot start the thread that pages to disk", "check `ulimit -u`");
  }
  thread_ = thread;
}

void DiskQueue::work() noexcept {
  for (;;) {
    const std::uint32_t calls_seen = calls_;
    std::unique_lock guard(lock_);
    if (is_stopping_) return;
    if (waiting_.empty()) {
      guard.unlock();
      futex_wait(calls_, calls_seen);
      continue;
    }
    Transfer& transfer = *waiting_.front();
    waiting_.pop_front();
    const std::lock_guard no_fork(transferring_);
    guard.unlock();

    transfer.error = run(transfer);
    transfer.is_pending = false;
    ++completions_;
    futex_wake_all(completions_);
  }
}

/// In pieces, so that whoever cancels it waits a few milliseconds at most.
int DiskQueue::run(const Transfer& transfer) noexcept {
  constexpr std::size_t kPieceBytes = std::size_t{16} << 20;
  for (std::size_t done = 0; done < transfer.memory.size(); done += kPieceBytes) {
    if (transfer.is_cancelled) return ECANCELED;
    const std::span<std::byte> piece =
        transfer.memory.subspan(done, std::min(kPieceBytes, transfer.memory.size() - done));
    if (const int error = file_->transfer(transfer.direction, piece, transfer.offset + done)) {
      return error;
    }
    (transfer.direction == PageFile::Direction::Write ? written_bytes_ : read_bytes_) +=
        piece.size();
  }
  return 0;
}

void DiskQueue::wake_worker() noexcept {
  ++calls_;
  futex_wake_all(calls_);
}

}  // namespace tenure::detail
