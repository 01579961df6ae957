#pragma once

#include <tenure/base/duration.hpp>

#include <optional>

#include "base/background_thread.hpp"
#include "base/futex.hpp"

namespace tenure::preload {

/// A thread that calls a function again and again, and sleeps in between for as long as that says,
/// or ends if that says nothing. It counts as Tenure's own code. One caller
/// at a time.
class PollingThread {
 public:
  using Poll = std::optional<detail::Seconds> (*)();

  constexpr PollingThread(const char* name, Poll poll) noexcept
      : thread_(name, run, this), poll_(poll) {}

  /// Returns whether it is running.
  bool start() noexcept;
  /// Returns once it has ended.
  void stop() noexcept;
  /// In a forked child, where it does not exist.
  void forget() noexcept { thread_.forget(), is_started_ = false; }

 private:
  static void run(void* self) noexcept;

  detail::BackgroundThread thread_;
  Poll poll_;
  bool is_started_ = false;
  detail::FutexWord is_stopping_ = 0;
};

}  // namespace tenure::preload
