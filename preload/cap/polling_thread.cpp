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
  is_stopping_ = true;
  wake();
  pthread_join(*thread_, nullptr);
  thread_.reset();
  is_stopping_ = false;
}

void PollingThread::wake() noexcept {
  ++wakes_;
  detail::futex_wake_all(wakes_);
}

void PollingThread::run() noexcept {
  detail::may_hold_locks = true;
  pthread_setname_np(pthread_self(), name_);
  if (descriptors_ == Descriptors::OfItsOwn) detail::use_own_descriptors();
  detail::ask_to_run_promptly();
  for (;;) {
    const std::uint32_t wakes_seen = wakes_;
    if (is_stopping_) return;
    detail::futex_wait(wakes_, wakes_seen, poll_());
  }
}

}  // namespace tenure::preload
