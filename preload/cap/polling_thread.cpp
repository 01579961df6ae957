#include "preload/cap/polling_thread.hpp"

#include <utility>

#include "base/fork.hpp"
#include "base/thread.hpp"

namespace tenure::preload {

bool PollingThread::start() noexcept { return is_started_ = is_started_ || thread_.start() == 0; }

void PollingThread::stop() noexcept {
  if (!std::exchange(is_started_, false)) return;
  is_stopping_ = 1;
  detail::futex_wake_all(is_stopping_);
  thread_.await_end();
  is_stopping_ = 0;
}

void PollingThread::run(void* self) noexcept {
  const auto& thread = *static_cast<PollingThread*>(self);
  detail::may_hold_locks = true;
  detail::ask_to_run_promptly();
  while (thread.is_stopping_ == 0) {
    const std::optional<detail::Seconds> interval = thread.poll_();
    if (!interval) break;
    detail::futex_wait(thread.is_stopping_, 0, interval);
  }
  detail::may_hold_locks = false;  // the last thread runs the program's exit handlers
}

}  // namespace tenure::preload
