#pragma once

#include <sys/types.h>
#include <tenure/base/duration.hpp>

#include <atomic>
#include <cstdint>
#include <functional>

#include "device/extent.hpp"
#include "os/storage.hpp"

namespace tenure::detail {

/// The process that the program has allowed to trace it, as `PR_SET_PTRACER` takes it.
inline constinit std::atomic<long> programs_tracer = 0;

/// The guard against writers: it runs some work while no other thread of the process can write.
///
/// No thread may trace its own process, so the work runs in a *helper*: a child that shares our
/// memory and the caller's thread-local storage, and lives for one stop. It sends no signal when it
/// ends, and its end is what lets the threads go on. The work must not call `malloc`, or take a
/// lock that another thread could hold. Descriptors that it opens go with it.
class ThreadStop {
 public:
  enum class Outcome {
    Done,
    /// A thread did not stop in time, or there was no room for the helper.
    Failed,
    /// The kernel, a sandbox or a debugger does not allow it.
    Forbidden,
  };

  /// Throws std::bad_alloc.
  ThreadStop();
  ThreadStop(const ThreadStop&) = delete;
  ThreadStop& operator=(const ThreadStop&) = delete;
  ~ThreadStop();

  /// Call with all signals blocked, one thread at a time. Pass a `std::ref`.
  [[nodiscard]] Outcome run(const std::function<void()>& work) noexcept;

  /// For the work: what can still be written, by the helper or by threads that wait in a call,
  /// and what the next stop needs at once.
  [[nodiscard]] const OwnVector<Extent>& memory_in_use() const noexcept { return in_use_; }
  /// Afterwards: an address in the stack that each thread was on.
  [[nodiscard]] const OwnVector<std::uintptr_t>& stacks() const noexcept { return stacks_; }
  /// How many were computing at the last stop, or nearly as many as at the one before.
  [[nodiscard]] std::size_t busy_threads() const noexcept { return busy_threads_; }

 private:
  struct Thread {
    enum class State { Seized, Interrupted, Settled };

    pid_t id;
    State state = State::Seized;
  };

  void run_helper() noexcept;
  [[nodiscard]] Outcome stop_all();
  [[nodiscard]] Outcome seize_new_threads(int folder, bool& is_complete);
  [[nodiscard]] bool settle_all(int folder, Seconds started_at);
  [[nodiscard]] bool is_left_in_call(int folder, pid_t thread, bool& is_running);

  Extent stack_;
  pid_t process_ = 0;
  pid_t caller_ = 0;
  std::uintptr_t callers_frame_ = 0;
  const std::function<void()>* work_ = nullptr;
  Outcome outcome_ = Outcome::Failed;
  OwnVector<Thread> threads_;  // in order of their numbers
  std::atomic<std::size_t> busy_threads_ = 0;
  OwnVector<Extent> in_use_;
  OwnVector<std::uintptr_t> stacks_;
};

}  // namespace tenure::detail
