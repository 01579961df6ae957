#include "workspace/paging/disk_queue.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <mutex>
#include <utility>

#include "base/system_error.hpp"

namespace tenure::detail {

DiskQueue::DiskQueue(std::filesystem::path directory)
    : directory_(std::move(directory)), file_(directory_) {}

DiskQueue::~DiskQueue() {
  if (!thread_ || maker_.is_inherited()) return;
  {
    const std::lock_guard guard(lock_);
    is_stopping_ = true;
  }
  wake_worker();
  pthread_join(*thread_, nullptr);
}

void DiskQueue::start(Transfer& transfer) {
  if (!file_) file_.emplace(directory_);
  if (!thread_) start_thread();
  {
    const std::lock_guard guard(lock_);
    waiting_.push_back(&transfer);
    transfer.is_pending = true;
  }
  wake_worker();
}

void DiskQueue::complete(Transfer& transfer) {
  hurry(transfer);
  if (transfer.error == 0) return;
  start(transfer);
  hurry(transfer);
  if (transfer.error == 0) return;
  has_failed_ = true;
  file_->fail(transfer.direction, transfer.memory.size(), transfer.error);
}

void DiskQueue::cancel(Transfer& transfer) noexcept {
  if (!transfer.is_pending) return;
  {
    const std::lock_guard guard(lock_);
    if (std::erase(waiting_, &transfer) != 0) transfer.is_pending = false;
  }
  wait_for(transfer);
}

void DiskQueue::hurry(Transfer& transfer) noexcept {
  if (!transfer.is_pending) return;
  {
    const std::lock_guard guard(lock_);
    const auto place = std::find(waiting_.begin(), waiting_.end(), &transfer);
    if (place != waiting_.end()) std::rotate(waiting_.begin(), place, place + 1);
  }
  wait_for(transfer);
}

void DiskQueue::wait_for(const Transfer& transfer) noexcept {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (int seen = completions_; transfer.is_pending; seen = completions_) completions_.wait(seen);
  waited_seconds_ += std::chrono::duration<double>(Clock::now() - start).count();
}

void DiskQueue::forget_parent() noexcept {
  waiting_.clear();
  thread_.reset();
  file_.reset();
  maker_ = {};
}

void DiskQueue::clear_file() noexcept {
  has_failed_ = false;
  if (file_) file_->clear();
}

void DiskQueue::report(PagingStats& stats) const noexcept {
  stats.written_bytes = written_bytes_;
  stats.read_bytes = read_bytes_;
  stats.waited_seconds = waited_seconds_;
}

void DiskQueue::start_thread() {
  // The program's handlers must not run on our thread, and SIGXFSZ must become an error.
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const auto run = [](void* queue) -> void* {
    static_cast<DiskQueue*>(queue)->work();
    return nullptr;
  };
  const int error = pthread_create(&thread, nullptr, run, this);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (error != 0) {
    throw SystemError(error, "cannot start the thread that pages to disk", "check `ulimit -u`");
  }
  thread_ = thread;
}

void DiskQueue::work() noexcept {
  for (;;) {
    const int seen = calls_;
    std::unique_lock guard(lock_);
    if (is_stopping_) return;
    if (waiting_.empty()) {
      guard.unlock();
      calls_.wait(seen);
      continue;
    }
    Transfer& transfer = *waiting_.front();
    waiting_.pop_front();
    const std::lock_guard no_fork(transferring_);
    guard.unlock();

    transfer.error = file_->transfer(transfer.direction, transfer.memory, transfer.offset);
    if (transfer.error == 0) {
      (transfer.direction == PageFile::Direction::Write ? written_bytes_ : read_bytes_) +=
          transfer.memory.size();
    }
    transfer.is_pending = false;
    ++completions_;
    completions_.notify_all();
  }
}

void DiskQueue::wake_worker() noexcept {
  ++calls_;
  calls_.notify_all();
}

}  // namespace tenure::detail
