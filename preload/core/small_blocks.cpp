#include "preload/core/small_blocks.hpp"

#include <gnu/libc-version.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cmath>
#include <utility>

#include "base/fork.hpp"
#include "base/time_share.hpp"
#include "preload/core/job.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/loaded_object.hpp"
#include "workspace/common/heap_trim_policy.hpp"
#include "workspace/common/releaser.hpp"

namespace tenure::preload {
namespace {

using detail::HeapTrimPolicy;

constinit std::atomic<bool> is_trimming = false;
constinit LoadedObject glibc;

// Threads that have ended take their unreported bytes with them, so only differences mean much.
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
  static constinit detail::TimeShare share;
  share.run_if_due([] {
    peak_since_trim = small_live.load();
    next().malloc_trim(0);
  });
}

std::optional<detail::Seconds> poll_small_blocks(const detail::Observation& seen) noexcept {
  constexpr detail::Seconds kPollInterval{0.25};
  static constinit detail::Seconds polled_at{};
  if (!is_heap_watched.exchange(true)) trim_policy.begin(seen), polled_at = seen.now;
  // The workspaces may have the thread come far more often.
  if (seen.now - polled_at >= kPollInterval || seen.shortage_bytes != 0) {
    polled_at = seen.now;
    const std::ptrdiff_t live = small_live;
    const std::ptrdiff_t base = std::min<std::ptrdiff_t>(live, 0);
    const std::ptrdiff_t recent = std::max(peak_since_poll.exchange(live), live);
    if (trim_policy.is_due(seen, std::max(peak_since_trim.load(), recent) - base, live - base,
                           recent - base))
      trim_small_blocks();
  }
  // In this order, a thread that frees more now either is seen here or asks again.
  is_heap_watched = false;
  if (!has_much_to_spare()) return std::nullopt;
  is_heap_watched = true;
  return kPollInterval;
}

void finish_small_blocks() noexcept {
  if (is_heap_watched.exchange(false) && has_much_to_spare()) trim_small_blocks();
}

constexpr detail::Releaser::Chore kSmallBlockChore{poll_small_blocks, finish_small_blocks};

}  // namespace

void start_trimming_small_blocks(std::optional<detail::Seconds> keep_warm) noexcept {
  // These two are for programs that want no thread.
  const bool is_unwanted = keep_warm && (keep_warm->count() == 0 || std::isinf(keep_warm->count()));
  if (!next().is_glibc_malloc || is_unwanted) return;
  glibc = LoadedObject::at(gnu_get_libc_version());
  trim_policy = HeapTrimPolicy(keep_warm);
  detail::Releaser::chore = &kSmallBlockChore;
  is_trimming = true;
}

void report_small_blocks(const void* caller) noexcept {
  const std::ptrdiff_t change = std::exchange(unreported_bytes, 0);
  const std::ptrdiff_t live = small_live += change;
  raise_to(peak_since_trim, live);
  raise_to(peak_since_poll, live);
  note_memory_traffic(static_cast<std::size_t>(std::abs(change)));
  if (caller == nullptr || !is_trimming || is_heap_watched || !has_much_to_spare()) return;
  // glibc frees some blocks under the locks that starting a thread would need.
  if (detail::may_hold_locks || !serves(caller) || glibc.contains(caller)) return;
  const int errno_before = errno;
  detail::may_hold_locks = true;
  detail::Releaser::ask();
  detail::Releaser::wake_if_asked();
  detail::may_hold_locks = false;
  errno = errno_before;
}

}  // namespace tenure::preload
