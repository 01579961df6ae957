#pragma once

#include <sys/types.h>

#include <atomic>

#include "base/futex.hpp"

namespace tenure::detail {

/// A thread of Tenure's own, of which the program should notice as little as it can. It blocks all
/// signals, so the program's handlers never run on it, and it is not waited for at exit. It ends
/// when its function returns, and can then be started again. Thread-safe.
class BackgroundThread {
 public:
  /// `name` is what `ps` shows.
  constexpr BackgroundThread(const char* name, void (*run)(void*),
                             void* argument = nullptr) noexcept
      : name_(name), run_(run), argument_(argument) {}

  /// Returns 0, or the errno of `pthread_create`.
  [[nodiscard]] int start() noexcept;
  [[nodiscard]] bool is_running() const noexcept { return runs_ != 0; }
  /// Returns once the kernel no longer counts it, since Python warns about a fork in a process with
  /// threads, and `unshare` refuses one.
  void await_end() noexcept;
  /// In a forked child, where it does not exist.
  void forget() noexcept { runs_ = 0, last_id_ = 0; }

 private:
  static void* enter(void* self) noexcept;
  void note_end() noexcept;

  const char* name_;
  void (*run_)(void*);
  void* argument_;
  FutexWord runs_ = 0;  // one can begin while the last is still returning
  std::atomic<pid_t> last_id_ = 0;
};

}  // namespace tenure::detail
