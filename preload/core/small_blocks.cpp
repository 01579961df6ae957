#include "preload/core/small_blocks.hpp"

#include <gnu/libc-version.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "base/fork.hpp"
#include "base/time_share.hpp"
#include "preload/core/glibc_heap.hpp"
#include "preload/core/job.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/process_state.hpp"
#include "workspace/common/heap_trim_policy.hpp"
#include "workspace/common/releaser.hpp"

namespace tenure::preload {
namespace {

using detail::HeapTrimPolicy;

constinit std::atomic<bool> is_trimming = false;
constinit LoadedObject glibc;

// Some blocks are made before the count starts, or behind it, so only differences mean much.
constinit std::atomic<std::ptrdiff_t> small_live = 0;
constinit std::atomic<std::ptrdiff_t> peak_since_trim = 0;
constinit std::atomic<std::ptrdiff_t> peak_since_poll = 0;
constinit std::atomic<bool> is_heap_watched = false;
constinit HeapTrimPolicy trim_policy;  // the releaser's

void raise_to(std::atomic<std::ptrdiff_t>& peak, std::ptrdiff_t bytes) noexcept {
  for (std::ptrdiff_t old = peak; old < bytes && !peak.compare_exchange_weak(old, bytes);) {
  }
}

bool has_much_to_spare() noexcept {
  return peak_since_trim - small_live >=
         static_cast<std::ptrdiff_t>(HeapTrimPolicy::kLeastSpareBytes);
}

void trim_small_blocks() noexcept {
  peak_since_trim = small_live.load();
  trim_glibc_heap();
}

std::optional<detail::Seconds> poll_small_blocks(const detail::Observation& seen) noexcept {
  constexpr detail::Seconds kPollInterval{0.25};
  static constinit detail::Seconds polled_at{};
  static constinit detail::TimeShare share;
  if (!is_heap_watched.exchange(true)) trim_policy.begin(seen), polled_at = seen.now;
  // The workspaces may have the thread come far more often.
  if (seen.now - polled_at >= kPollInterval || seen.shortage_bytes != 0) {
    polled_at = seen.now;
    const std::ptrdiff_t live = small_live;
    const std::ptrdiff_t base = std::min<std::ptrdiff_t>(live, 0);
    const std::ptrdiff_t recent = std::max(peak_since_poll.exchange(live), live);
    if (trim_policy.is_due(seen, std::max(peak_since_trim.load(), recent) - base, live - base,
                           recent - base))
      share.run_if_due(trim_small_blocks);
  }
  // In this order, a thread that frees more now either is seen here or asks again.
  is_heap_watched = false;
  if (!has_much_to_spare()) return std::nullopt;
  is_heap_watched = true;
  return kPollInterval;
}

/// The process may now rest for good, with no call that would start the thread again.
void finish_small_blocks() noexcept {
  is_heap_watched = false;
  if (has_much_to_spare() && !is_confined) trim_small_blocks();
}

constinit detail::Releaser::Chore small_block_chore{poll_small_blocks, finish_small_blocks};

constinit pthread_key_t thread_end_key{};
[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_noted_arena = false;

/// Returns whether the releaser is wanted.
bool add_unreported_bytes() noexcept {
  const std::ptrdiff_t change = std::exchange(unreported_bytes, 0);
  const std::ptrdiff_t live = small_live += change;
  raise_to(peak_since_trim, live);
  raise_to(peak_since_poll, live);
  note_memory_traffic(static_cast<std::size_t>(std::abs(change)));
  return is_trimming && !is_heap_watched && has_much_to_spare() && !detail::may_hold_locks &&
         !is_confined;
}

void wake_releaser() noexcept {
  detail::may_hold_locks = true;
  detail::Releaser::ask();
  detail::Releaser::wake_if_asked();
  detail::may_hold_locks = false;
}

bool is_new_thread() noexcept { return unreported_bytes > kBytesOfANewThread / 2; }

/// A thread whose first call came after its destructors leaves the key set for the next on its
/// stack.
void report_at_end_of_thread(void* /*unused*/) noexcept {
  if (!is_new_thread() && add_unreported_bytes()) wake_releaser();
}

}  // namespace

void start_trimming_small_blocks(std::optional<detail::Seconds> keep_warm) noexcept {
  if (!next_malloc().is_glibcs || pthread_key_create(&thread_end_key, report_at_end_of_thread) != 0)
    return;
  glibc = LoadedObject::at(gnu_get_libc_version());
  trim_policy = HeapTrimPolicy(keep_warm);
  detail::Releaser::add_chore(small_block_chore);
  is_trimming = true;
}

void report_small_blocks(const void* caller) noexcept {
  const int errno_before = errno;
  if (is_new_thread()) {
    unreported_bytes -= kBytesOfANewThread;
    if (is_trimming) pthread_setspecific(thread_end_key, &thread_end_key);
  } else if (unreported_bytes > 0 && is_trimming && !std::exchange(has_noted_arena, true)) {
    note_glibc_arena();
  }
  // glibc frees some blocks under the locks that starting a thread would need.
  if (add_unreported_bytes() && caller != nullptr && serves(caller) && !glibc.contains(caller))
    wake_releaser();
  errno = errno_before;
}

}  // namespace tenure::preload
