#include "workspace/common/releaser.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "base/background_thread.hpp"
#include "base/fork.hpp"
#include "base/futex.hpp"
#include "base/thread.hpp"
#include "device/memory_cgroup.hpp"
#include "workspace/common/registry.hpp"

namespace tenure::detail {
namespace {

/// The state of the thread. Its lock is never held together with another, and a forked child
/// starts afresh, so `fork` need not take it.
struct ReleaserState {
  Mutex lock;
  bool is_running = false;
  int holds = 0;      // reasons why it must not run, such as a fork that is under way
  pid_t process = 0;  // another in a child of `vfork` or `clone`, which run no fork handlers
  FutexWord wakes = 0;
  FutexWord stops = 0;
};
constinit ReleaserState releaser;
constinit const Releaser::Chore* first_chore = nullptr;

/// Call with the lock.
void mark_as_ended() noexcept {
  releaser.is_running = false;
  ++releaser.stops;
  futex_wake_all(releaser.stops);
}

/// Returns false, having marked the thread as ended, unless there is a reason to go on.
bool goes_on(bool is_wanted, std::uint32_t wakes_seen) noexcept {
  const std::lock_guard guard(releaser.lock);
  if (releaser.holds == 0 && (is_wanted || releaser.wakes != wakes_seen)) return true;
  mark_as_ended();
  return false;
}

void run_releaser(void* /*unused*/) noexcept {
  use_own_descriptors();
  may_hold_locks = true;

  MemoryCgroup cgroup(Releaser::cgroup_root);
  Seconds cgroup_age{};
  for (std::optional<std::ptrdiff_t> siblings_then;;) {
    const std::uint32_t wakes_seen = releaser.wakes;
    Observation seen = observe_process();
    // What another process has just taken, it is about to fill.
    const MemoryCgroup::Room room = cgroup.room(seen.growth_of_siblings(siblings_then));
    siblings_then = seen.sibling_bytes;
    seen.shortage_bytes = room.shortage_bytes;
    seen.room_bytes = room.least_bytes;
    std::optional<Seconds> wait = Registration::poll_all(seen);
    for (const Releaser::Chore* chore = first_chore; chore != nullptr; chore = chore->next) {
      if (const std::optional<Seconds> other = chore->poll(seen))
        wait = std::min(wait.value_or(*other), *other);
    }
    if (!goes_on(wait.has_value(), wakes_seen)) return;
    futex_wait(releaser.wakes, wakes_seen, wait);
    cgroup_age += wait.value_or(Seconds());
    if (cgroup_age > Seconds(1)) {  // a limit can be changed
      cgroup = MemoryCgroup(Releaser::cgroup_root);
      cgroup_age = {};
    }
  }
}

constinit BackgroundThread releaser_thread("tenure-release", run_releaser);

/// Returns once the thread has gone. It stays away until the hold is lifted.
void hold_releaser() noexcept {
  std::unique_lock guard(releaser.lock);
  ++releaser.holds;
  while (releaser.is_running && releaser.process == getpid()) {
    const std::uint32_t stops_seen = releaser.stops;
    ++releaser.wakes;
    guard.unlock();
    futex_wake_all(releaser.wakes);
    futex_wait(releaser.stops, stops_seen);
    guard.lock();
  }
  const bool is_ours = releaser.process == getpid();
  guard.unlock();
  if (is_ours) releaser_thread.await_end();
}

void pause_releaser() noexcept {
  if (may_hold_locks) return;
  hold_releaser();
  // Nothing would watch the idle pages afterwards. After a fork, a write to one would copy it too.
  may_hold_locks = true;
  Registration::prepare_all_for_fork();
  for (const Releaser::Chore* chore = first_chore; chore != nullptr; chore = chore->next)
    chore->finish();
  may_hold_locks = false;
}

void resume_releaser() noexcept {
  if (may_hold_locks) return;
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

void adopt_this_process() noexcept {
  new (&releaser) ReleaserState{.process = getpid()};
  releaser_thread.forget();
  hold_releaser_when_main_thread_ends();
}

[[gnu::constructor(102)]] void register_releaser_at_load() { Releaser::register_fork_handlers(); }

}  // namespace

void Releaser::register_fork_handlers() noexcept {
  static constinit std::atomic<bool> is_registered = false;
  if (is_registered.exchange(true)) return;
  adopt_this_process();
  register_lock_handlers();  // first, so that `fork` runs the following while it holds no lock
  pthread_atfork(pause_releaser, resume_releaser, adopt_this_process);
}

void Releaser::add_chore(Chore& chore) noexcept { chore.next = std::exchange(first_chore, &chore); }

void Releaser::stop_for_good() noexcept { hold_releaser(); }

Releaser::Pause::Pause() noexcept { pause_releaser(); }

Releaser::Pause::~Pause() { resume_releaser(); }

void Releaser::wake() noexcept {
  std::unique_lock guard(releaser.lock);
  // A thread that a child of `vfork` started would die at its `exec`, with the parent's locks.
  if (releaser.holds != 0 || releaser.process != getpid() || is_inside_loader)
    return;  // it stays asked
  if (!is_asked.exchange(false)) return;
  ++releaser.wakes;
  if (std::exchange(releaser.is_running, true)) return futex_wake_all(releaser.wakes);
  guard.unlock();  // starting a thread takes locks of the loader, whose holder may be freeing
  if (releaser_thread.start() == 0) return;
  guard.lock();
  mark_as_ended();
}

}  // namespace tenure::detail
