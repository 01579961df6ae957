#include "preload/cap/cap_threads.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "base/clock.hpp"
#include "base/time_share.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/library_pages.hpp"
#include "preload/cap/pins.hpp"
#include "preload/cap/polling_thread.hpp"
#include "swap/own_process.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

using detail::read_clock;
using detail::Seconds;

/// Whether the program's own threads have had next to no CPU time for a while.
bool is_program_idle(Seconds now) noexcept {
  static constinit Seconds cpu_time_then{};
  static constinit Seconds busy_at{};
  const Seconds cpu_time =
      read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
  if (cpu_time - std::exchange(cpu_time_then, cpu_time) > Seconds(100e-6)) busy_at = now;
  return now - busy_at > Seconds(0.25);
}

/// The swapper looks before it takes a frame's pages. This finds a ring sooner, before a request of
/// it can fail on a frame that is merely closed.
void look_for_rings() noexcept {
  static constinit detail::TimeShare share;
  share.run_if_due(stop_paging_if_unsafe);
}

constinit std::atomic<bool> has_mapped_much = false;
constinit std::atomic<Seconds> poll_interval{};

/// Sees the growth that no call announces, such as the first touches of the program's own mapping.
Seconds watch() {
  constexpr double kFastestGrowth = 8e9;  // in bytes a second
  const Seconds now = read_clock(CLOCK_MONOTONIC);
  Condition condition = follow_cap();
  if (tend_library_pages(condition, now)) condition = follow_cap();
  process_cap->judge(condition.standing, condition.use, now);
  if (swapper() != nullptr) swapper()->tend(now);
  if (is_paging()) look_for_rings();
  report_paging_to_job();

  const double room =
      static_cast<double>(std::max<std::ptrdiff_t>(condition.standing.spare_bytes, 0)) +
      static_cast<double>(process_cap->bytes()) / 50;
  // The other processes of a container may be waiting for this one to make room.
  const Seconds longest(process_cap->container() != nullptr ? 0.02 : 0.25);
  const Seconds shortest(is_program_idle(now) || process_cap->is_overdrawn() ? 0.02 : 0.001);
  poll_interval = std::clamp(Seconds(room / kFastestGrowth), shortest, longest);
  return poll_interval;
}

Seconds read_container() {
  process_cap->container()->refresh();
  return std::max(poll_interval.load(), Seconds(0.005));
}

constinit PollingThread watcher("tenure-cap", watch, PollingThread::Descriptors::OfTheProgram);
constinit PollingThread container_reader("tenure-cgroup", read_container,
                                         PollingThread::Descriptors::OfItsOwn);

/// Guards the threads, and the next two.
constinit detail::RankedMutex starting{detail::LockRank::CapThreads};
constinit int pauses = 0;
constinit bool was_running = false;
constinit std::atomic<bool> is_watching = false;
constinit std::atomic<bool> has_disk_threads = false;

}  // namespace

void start_cap_threads() noexcept {
  if (is_confined || (is_watching && (has_disk_threads || swapper() == nullptr))) return;
  const detail::Uninterrupted uninterrupted;
  // Whoever holds it is starting or stopping them, and may be waiting for this thread.
  const std::unique_lock guard(starting, std::try_to_lock);
  if (!guard || pauses != 0 || !is_own_process()) return;
  detail::open_process_files();
  if (swapper() != nullptr) {
    swapper()->start_threads();
    has_disk_threads = true;
  }
  if (process_cap->container() != nullptr) container_reader.start();
  is_watching = watcher.start();
}

void watch_if_needed(const Condition& now) noexcept {
  const std::size_t cap = process_cap->bytes();
  const bool is_small = now.use.live_bytes < cap / 64 && !has_mapped_much &&
                        now.standing.spare_bytes > static_cast<std::ptrdiff_t>(cap / 4);
  if (!is_small || swapper() != nullptr) start_cap_threads();
  if (!process_cap->is_impossible(now.standing, now.use)) return;
  if (is_watching && !process_cap->is_overdrawn()) watcher.wake();
  const detail::Uninterrupted uninterrupted;
  process_cap->judge(now.standing, now.use, read_clock(CLOCK_MONOTONIC));
}

void note_large_mapping() noexcept { has_mapped_much = true; }

void pause_cap_threads() noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  const detail::Uninterrupted uninterrupted;
  const std::lock_guard guard(starting);
  if (pauses++ == 0) was_running = is_watching;
  is_watching = has_disk_threads = false;
  watcher.stop();
  container_reader.stop();
  if (swapper() != nullptr) swapper()->stop_threads();
}

void resume_cap_threads() noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  {
    const detail::Uninterrupted uninterrupted;
    const std::lock_guard guard(starting);
    // Python warns of a fork in a process with threads. While it fits a cap of its own, they can
    // wait until it next grows.
    const bool can_wait =
        swapper() == nullptr && process_cap->container() == nullptr && !has_mapped_much;
    if (--pauses != 0 || !was_running || can_wait) return;
  }
  start_cap_threads();
}

void restart_cap_threads_in_child() noexcept {
  if (was_running && (process_cap->container() != nullptr || has_mapped_much)) start_cap_threads();
}

void forget_cap_threads() noexcept {
  starting.reset();
  pauses = 0;
  is_watching = has_disk_threads = false;
  watcher.forget();
  container_reader.forget();
}

}  // namespace tenure::preload
