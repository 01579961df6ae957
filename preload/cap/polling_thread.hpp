#pragma once

#include <pthread.h>
#include <tenure/base/duration.hpp>

#include <optional>

#include "base/futex.hpp"

namespace tenure::preload {

/// A thread that calls a function again and again, and sleeps in between for as long as that says,
/// or ends if that says nothing. It blocks all signals, and counts as Tenure's own code. One caller
/// at a time.
class PollingThread {
 public:
  using Poll = std::optional<detail::Seconds> (*)();

  constexpr PollingThread(const char* name, Poll poll) noexcept : name_(name), poll_(poll) {}

  /// Returns whether it is running.
  bool start() noexcept;
  /// Returns once it has ended.
  void stop() noexcept;
  /// In a forked child, where it does not exist.
  void forget() noexcept { thread_.reset(); }

 private:
  void run() noexcept;

  const char* name_;
  Poll poll_;
  std::optional<pthread_t> thread_;
  detail::FutexWord is_stopping_ = 0;
};

}  // namespace tenure::preload
