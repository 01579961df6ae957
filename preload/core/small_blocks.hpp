#pragma once

// glibc keeps the memory of small blocks that are freed, unless they happen to lie at the top of a
// heap. This counts the bytes that are live there, and has the releaser trim the heaps once many
// have been free for a while. Other mallocs have their own ways, and are left alone.

#include <tenure/base/duration.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/align.hpp"
#include "preload/core/next_malloc.hpp"

namespace tenure::preload {

/// Until this is called, the count has no effect.
void start_trimming_small_blocks(std::optional<detail::Seconds> keep_warm) noexcept;

/// A thread's count starts here, so that its first call reports, and can arrange for a last report.
inline constexpr std::ptrdiff_t kBytesOfANewThread = PTRDIFF_MAX / 2;
/// What this thread has allocated, less what it has freed, since it last reported.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::ptrdiff_t unreported_bytes =
    kBytesOfANewThread;
inline constexpr std::ptrdiff_t kBytesWorthReporting = 128 << 10;
/// It keeps errno.
void report_small_blocks(const void* caller) noexcept;

/// Of a block of the next malloc, which may be null. 0 unless that is glibc's.
[[gnu::always_inline]] inline std::ptrdiff_t counted_size(const void* block) noexcept {
  if (block == nullptr || !looked_up_malloc.is_glibcs) return 0;
  // The word before a block has its size, and three flags. It never has a memory tag.
  constexpr std::uintptr_t kWithoutTag = UINTPTR_MAX >> 8;
  return reinterpret_cast<const std::ptrdiff_t*>(detail::address_of(block) & kWithoutTag)[-1] & ~7;
}

/// Call with the `counted_size` of each block that the next malloc makes, and with its negative for
/// each that it frees. `caller` is the code that called `free`, or null: only then may a thread
/// start.
[[gnu::always_inline]] inline void count_small_block(std::ptrdiff_t bytes,
                                                     const void* caller) noexcept {
  const std::ptrdiff_t sum = unreported_bytes += bytes;
  if (sum > kBytesWorthReporting || sum < -kBytesWorthReporting) [[unlikely]]
    report_small_blocks(caller);
}

}  // namespace tenure::preload
