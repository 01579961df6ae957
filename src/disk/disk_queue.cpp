#include "disk/disk_queue.hpp"

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "base/clock.hpp"
#include "base/thread.hpp"

namespace tenure::detail {

DiskQueue::DiskQueue(std::size_t threads) {
  while (workers_.size() < threads) workers_.emplace_back(*this);
}

int DiskQueue::start_threads() noexcept {
  for (Worker& worker : workers_) {
    if (const int error = worker.thread.is_running() ? 0 : worker.thread.start()) return error;
  }
  return 0;
}

void DiskQueue::stop_threads() noexcept {
  const auto set_stopping = [&](bool is_stopping) {
    const std::lock_guard guard(lock_);
    is_stopping_ = is_stopping;
  };
  set_stopping(true);
  ++calls_;
  futex_wake_all(calls_);
  for (Worker& worker : workers_) {
    maker_.is_inherited() ? worker.thread.forget() : worker.thread.await_end();
  }
  set_stopping(false);
}

void DiskQueue::forget_parent() noexcept {
  while (Transfer* const transfer = waiting_.front()) waiting_.erase(*transfer);
  // A bare `clone` takes no lock first, so a thread of the parent may have held these.
  lock_.unlock();
  for (Worker& worker : workers_) {
    worker.transferring.unlock();
    worker.thread.forget();
  }
  maker_ = {};
}

void DiskQueue::add(Transfer& transfer) noexcept {
  {
    const std::lock_guard guard(lock_);
    waiting_.push_back(transfer);
    transfer.is_cancelled = false;
    transfer.is_pending = true;
  }
  ++calls_;
  futex_wake_one(calls_);
}

void DiskQueue::hurry(Transfer& transfer) noexcept {
  const std::lock_guard guard(lock_);
  if (!waiting_.contains(transfer)) return;
  waiting_.erase(transfer);
  waiting_.push_front(transfer);
}

bool DiskQueue::cancel(Transfer& transfer) noexcept {
  if (!transfer.is_pending) return true;
  const bool is_claimed = claim(transfer);
  if (is_claimed) {
    complete(transfer, ECANCELED);  // another thread may be waiting for it
  } else {
    transfer.is_cancelled = true;
  }
  return is_claimed;
}

bool DiskQueue::claim(Transfer& transfer) noexcept {
  const std::lock_guard guard(lock_);
  if (!waiting_.contains(transfer)) return false;
  waiting_.erase(transfer);
  return true;
}

void DiskQueue::wait_for_completion(std::uint32_t completions_seen) noexcept {
  const Seconds start = read_clock(CLOCK_MONOTONIC);
  futex_wait(completions_, completions_seen);
  waited_seconds_ += (read_clock(CLOCK_MONOTONIC) - start).count();
}

void DiskQueue::run(Transfer& transfer) noexcept {
  const Seconds start = read_clock(CLOCK_MONOTONIC);
  const int error = move_bytes(transfer);
  transfer.duration = read_clock(CLOCK_MONOTONIC) - start;
  complete(transfer, error);
}

void DiskQueue::work(void* worker) noexcept {
  static_cast<Worker*>(worker)->queue.serve(*static_cast<Worker*>(worker));
}

void DiskQueue::serve(Worker& worker) noexcept {
  ask_to_run_promptly();
  for (;;) {
    const std::uint32_t calls_seen = calls_;
    std::unique_lock guard(lock_);
    if (is_stopping_) return;
    Transfer* const transfer = waiting_.front();
    if (transfer == nullptr) {
      guard.unlock();
      futex_wait(calls_, calls_seen);
      continue;
    }
    waiting_.erase(*transfer);
    const std::lock_guard no_fork(worker.transferring);
    guard.unlock();
    run(*transfer);
  }
}

/// In parts, so that whoever cancels it waits a few milliseconds at most.
int DiskQueue::move_bytes(const Transfer& transfer) noexcept {
  constexpr std::size_t kPartBytes = std::size_t{16} << 20;
  for (std::size_t done = 0; done < transfer.memory.size(); done += kPartBytes) {
    if (transfer.is_cancelled) return ECANCELED;
    const std::span<std::byte> part =
        transfer.memory.subspan(done, std::min(kPartBytes, transfer.memory.size() - done));
    if (const int error =
            transfer.file.transfer(transfer.direction, part, transfer.offset + done)) {
      return error;
    }
    if (transfer.direction == DiskFile::Direction::Write) written_bytes_ += part.size();
    if (transfer.direction == DiskFile::Direction::Read) read_bytes_ += part.size();
  }
  return 0;
}

void DiskQueue::complete(Transfer& transfer, int error) noexcept {
  transfer.error = error;
  transfer.is_pending = false;
  ++completions_;
  futex_wake_all(completions_);
}

}  // namespace tenure::detail
