#pragma once

#include <pthread.h>
#include <tenure/base/duration.hpp>

#include <atomic>
#include <optional>

#include "base/futex.hpp"

namespace tenure::preload {

/// A thread that calls a function again and again, and sleeps in between for as long as that says.
/// It blocks all signals, and counts as Tenure's own code. One caller at a time, except for `wake`.
class PollingThread {
 public:
  enum class Descriptors { OfTheProgram, OfItsOwn };

  constexpr PollingThread(const char* name, detail::Seconds (*poll)(),
                          Descriptors descriptors) noexcept
      : name_(name), poll_(poll), descriptors_(descriptors) {}

  /// Returns whether it is running.
  bool start() noexcept;
  /// Returns once it has ended.
  void stop() noexcept;
  /// In a forked child, where it does not exist.
  void forget() noexcept { thread_.reset(); }

  /// Cuts its sleep short.
  void wake() noexcept;

 private:
  void run() noexcept;

  const char* name_;
  detail::Seconds (*poll_)();
  Descriptors descriptors_;
  std::optional<pthread_t> thread_;
  std::atomic<bool> is_stopping_ = false;
  detail::FutexWord wakes_ = 0;
};

}  // namespace tenure::preload
