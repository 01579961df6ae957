#include "preload/cap/cap_threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include "base/thread.hpp"
#include "device/machine.hpp"
#include "os/process_files.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/polling_thread.hpp"
#include "preload/cap/sharing.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::preload {
namespace {

constinit std::atomic<bool> has_main_thread_ended = false;
constinit bool is_exiting = false;  // the watcher's
sigset_t mask_of_main_thread;

/// A process exits on its last thread. The program's handlers need a usual stack, and its signals.
bool exit_on_new_thread() noexcept {
  const auto run = [](void* /*unused*/) -> void* {
    pthread_sigmask(SIG_SETMASK, &mask_of_main_thread, nullptr);
    std::exit(0);
  };
  pthread_t thread{};
  return pthread_create(&thread, nullptr, run, nullptr) == 0;
}

std::optional<detail::Seconds> watch() {
  detail::Governor& governor = process_cap->governor();
  const detail::Seconds interval = governor.poll();
  report_paging_to_job();
  if (!has_main_thread_ended) return interval;
  governor.stop_threads();
  // The main thread lingers, and this is the other.
  constexpr detail::Seconds kLongestDelayOfExit{0.01};
  if (governor.thread_count() <= 2 && (std::exchange(is_exiting, true) || !exit_on_new_thread()))
    return std::nullopt;
  return std::min(interval, kLongestDelayOfExit);
}

constinit PollingThread watcher("tenure-cap", watch);

/// Guards the threads, and the next two.
constinit detail::RankedMutex starting{detail::LockRank::CapThreads};
constinit int pauses = 0;
constinit bool was_running = false;
constinit std::atomic<bool> is_watching = false;

}  // namespace

void start_cap_threads() noexcept {
  if (is_confined || is_watching || detail::is_inside_loader || process_cap->limit().is_unlimited())
    return;
  const detail::Uninterrupted uninterrupted;
  // Whoever holds it is starting or stopping them, and may be waiting for this thread.
  const std::unique_lock guard(starting, std::try_to_lock);
  if (!guard || is_watching || !is_own_process()) return;
  if (pauses != 0) return (void)(was_running = true);
  process_cap->governor().prepare();
  is_watching = watcher.start();
}

void watch_if_needed(std::size_t more_bytes) noexcept {
  constexpr std::size_t kMostUnwatchedBytes = std::size_t{8} << 20;
  if (is_confined || process_cap->limit().is_unlimited()) return;
  if (more_bytes > detail::kFrameBytes && process_cap->governor().needs_store_for(more_bytes) &&
      is_own_process()) {
    const detail::Uninterrupted uninterrupted;
    process_cap->governor().open_store();
  }
  if (is_watching) return;
  const int errno_before = errno;
  const std::size_t resident = detail::anonymous_resident_bytes();
  // Blocks that are untouched so far can be filled without a call.
  const std::size_t bytes = resident + detail::resident_bytes_in_workspaces() + more_bytes;
  if (bytes > std::min(process_cap->limit().bytes() / 64, kMostUnwatchedBytes) ||
      more_bytes > detail::kFrameBytes) {
    start_cap_threads();
  } else if (is_own_process()) {
    process_cap->limit().ledger().report({.private_bytes = resident}, {});
  }
  errno = errno_before;
}

void start_sharing_if_allowed() noexcept {
  if (is_confined || has_main_thread_ended || detail::is_inside_loader) return;
  const detail::Uninterrupted uninterrupted;
  const std::unique_lock guard(starting, std::try_to_lock);
  if (guard && pauses == 0 && is_own_process()) start_sharing_thread();
}

void note_end_of_main_thread() noexcept {
  process_cap->rule_out_frames();
  pthread_sigmask(SIG_SETMASK, nullptr, &mask_of_main_thread);
  has_main_thread_ended = true;
  const detail::Uninterrupted uninterrupted;
  const std::lock_guard guard(starting);
  stop_sharing_thread(/*even_if_holding=*/true);
}

void pause_cap_threads(bool is_for_fork) noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  const detail::Uninterrupted uninterrupted;
  const std::lock_guard guard(starting);
  if (pauses++ == 0) was_running = is_watching;
  is_watching = false;
  watcher.stop();
  stop_sharing_thread(/*even_if_holding=*/!is_for_fork);
  process_cap->governor().stop_threads();
}

void resume_cap_threads() noexcept {
  if (!is_cap_on() || !is_own_process()) return;
  {
    const detail::Uninterrupted uninterrupted;
    const std::lock_guard guard(starting);
    if (--pauses != 0 || !was_running) return;
    // Python warns of a fork in a process with threads. While all that it has mapped is little,
    // they can wait until it next grows.
    if (detail::process_files.status.read().data_bytes < process_cap->limit().bytes() / 8) return;
  }
  start_cap_threads();
}

void forget_cap_threads(bool is_paused) noexcept {
  starting.reset();
  pauses = is_paused ? 1 : 0;
  is_watching = has_main_thread_ended = is_exiting = false;
  watcher.forget();
  forget_sharing_thread();
}

}  // namespace tenure::preload
