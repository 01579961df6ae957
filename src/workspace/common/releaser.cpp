#include "workspace/common/releaser.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "base/fork.hpp"
#include "base/futex.hpp"
#include "base/thread.hpp"
#include "device/memory_cgroup.hpp"
#include "workspace/common/registry.hpp"

namespace tenure::detail {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// The state of the thread. Its lock is never held together with another, and a forked child
/// starts afresh, so `fork` need not take it.
struct ReleaserState {
  Mutex lock;
  bool is_running = false;
  int holds = 0;        // reasons why it must not run, such as a fork that is under way
  pid_t thread_id = 0;  // of the last thread that ran
  FutexWord wakes = 0;
  FutexWord stops = 0;
};
constinit ReleaserState releaser;

/// Returns false, having marked the thread as ended, unless there is a reason to go on.
bool goes_on(bool is_wanted, std::uint32_t wakes_seen) noexcept {
  const std::lock_guard guard(releaser.lock);
  if (releaser.holds == 0 && (is_wanted || releaser.wakes != wakes_seen)) return true;
  releaser.is_running = false;
  releaser.thread_id = static_cast<pid_t>(syscall(SYS_gettid));
  ++releaser.stops;
  futex_wake_all(releaser.stops);
  return false;
}

void* run_releaser(void* /*unused*/) noexcept {
  pthread_setname_np(pthread_self(), "tenure-release");
  // With a table of its own, its descriptors never take a number that the program expects, and are
  // safe from a program that closes all of its own. Kernels before 5.9 refuse, which is harmless.
  constexpr long kCloseRange = 436;
  constexpr unsigned kUnshareFirst = 2;
  syscall(kCloseRange, 0U, UINT_MAX, kUnshareFirst);

  MemoryCgroup cgroup(Releaser::cgroup_root);
  Seconds cgroup_age{};
  for (;;) {
    const std::uint32_t wakes_seen = releaser.wakes;
    Observation seen = observe_process();
    seen.shortage_bytes = cgroup.shortage_bytes();
    const std::optional<Seconds> wait = Registration::poll_all(seen);
    if (!goes_on(wait.has_value(), wakes_seen)) return nullptr;
    futex_wait(releaser.wakes, wakes_seen, wait);
    cgroup_age += wait.value_or(Seconds());
    if (cgroup_age > Seconds(1)) {  // a limit can be changed
      cgroup = MemoryCgroup(Releaser::cgroup_root);
      cgroup_age = {};
    }
  }
}

bool start_releaser() noexcept {
  // Enough for the thread-local storage of large programs, which is taken from the stack.
  constexpr std::size_t kStackBytes = std::size_t{1} << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const int error = start_thread_without_signals(thread, &attributes, run_releaser, nullptr);
  pthread_attr_destroy(&attributes);
  return error == 0;
}

/// Returns once the thread has gone. It stays away until the hold is lifted.
void hold_releaser() noexcept {
  std::unique_lock guard(releaser.lock);
  ++releaser.holds;
  while (releaser.is_running) {
    const std::uint32_t stops_seen = releaser.stops;
    ++releaser.wakes;
    guard.unlock();
    futex_wake_all(releaser.wakes);
    futex_wait(releaser.stops, stops_seen);
    guard.lock();
  }
  const pid_t thread_id = std::exchange(releaser.thread_id, 0);
  guard.unlock();

  // Python warns about a fork if the kernel still counts the thread. The wait has an end, because
  // the number may be another thread's by now.
  const auto deadline = SteadyClock::now() + std::chrono::milliseconds(100);
  while (thread_id != 0 && syscall(SYS_tgkill, getpid(), thread_id, 0) == 0 &&
         SteadyClock::now() < deadline) {
    sched_yield();
  }
}

void stop_releaser_for_fork() noexcept {
  hold_releaser();
  // Neither process has the thread afterwards, and a write to an idle page would copy it.
  Registration::prepare_all_for_fork();
}

void resume_in_parent() noexcept {
  const std::lock_guard guard(releaser.lock);
  --releaser.holds;
}

/// A process whose main thread has called `pthread_exit` ends with its last thread. That must not
/// be the releaser, which would delay the end and then flush the program's output without
/// descriptors.
void hold_releaser_when_main_thread_ends() noexcept {
  static const std::optional<pthread_key_t> key = []() -> std::optional<pthread_key_t> {
    pthread_key_t made{};
    if (pthread_key_create(&made, [](void*) { hold_releaser(); }) != 0) return std::nullopt;
    return made;
  }();
  if (key && syscall(SYS_gettid) == getpid()) pthread_setspecific(*key, &releaser);
}

void reset_in_child() noexcept {
  new (&releaser) ReleaserState;
  hold_releaser_when_main_thread_ends();
}

/// After the handlers of the locks, so that `fork` runs these while it holds none.
[[gnu::constructor(102)]] void register_releaser_handlers() {
  pthread_atfork(stop_releaser_for_fork, resume_in_parent, reset_in_child);
  hold_releaser_when_main_thread_ends();
}

}  // namespace

void Releaser::wake() noexcept {
  const std::lock_guard guard(releaser.lock);
  if (releaser.holds != 0) return;  // the next call finds it still asked
  if (!is_asked.exchange(false)) return;
  ++releaser.wakes;
  if (releaser.is_running) return futex_wake_all(releaser.wakes);
  releaser.is_running = start_releaser();
}

}  // namespace tenure::detail
