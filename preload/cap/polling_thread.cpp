#include "preload/cap/polling_thread.hpp"

#include "base/fork.hpp"
#include "base/thread.hpp"

namespace tenure::preload {

bool PollingThread::start() noexcept {
  if (thread_) return true;
  const auto run_thread = [](void* self) -> void* {
    static_cast<PollingThread*>(self)->run();
    return nullptr;
  };
  pthread_t thread{};
  if (detail::start_thread_without_signals(thread, nullptr, run_thread, this) == 0)
    thread_ = thread;
  return thread_.has_value();
}

void PollingThread::stop() noexcept {
  if (!thread_) return;
  is_stopping_ = 1;
  detail::futex_wake_all(is_stopping_);
  pthread_join(*thread_, nullptr);
  thread_.reset();
  is_stopping_ = 0;
}

void PollingThread::run() noexcept {
  detail::may_hold_locks = true;
  pthread_setname_np(pthread_self(), name_);
  detail::ask_to_run_promptly();
  while (is_stopping_ == 0) {
    const std::optional<detail::Seconds> interval = poll_();
    if (!interval) break;
    detail::futex_wait(is_stopping_, 0, interval);
  }
  detail::may_hold_locks = false;  // the last thread runs the program's exit handlers
}

}  // namespace tenure::preload
