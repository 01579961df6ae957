#include "preload/glibc_heap.hpp"

#include <atomic>
#include <chrono>

#include "preload/next_functions.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::preload {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMebibyte = std::size_t{1} << 20;
constexpr auto kRelaxed = std::memory_order_relaxed;

/// glibc keeps twice as much free memory at the top of its heap as the largest block, of up to
/// 32 MiB, that it has mapped and unmapped. If it saw none, it would give small blocks' pages back
/// and fault them in again on every step. Unlike `mallopt`, this respects the user's settings.
void show_largest_size(std::size_t bytes) noexcept {
  constexpr std::size_t kMostThatCounts = 31 * kMebibyte;
  static constinit std::atomic<std::size_t> shown_bytes = 128 << 10;
  const std::size_t shown = shown_bytes.load(kRelaxed);
  if (bytes <= shown + shown / 4 || bytes > kMostThatCounts) return;
  shown_bytes.store(bytes, kRelaxed);
  next().free(next().malloc(bytes));
}

/// glibc would have made large blocks out of the small ones that the program has freed. So when the
/// workspace grows, that memory goes back to the system, rather than adding to the peak.
void trim_if_workspace_has_grown() noexcept {
  static constinit std::atomic<std::size_t> least_since_trim = 0;
  static constinit std::atomic<Clock::time_point> next_chance{Clock::time_point()};
  const std::size_t resident = detail::resident_bytes_in_workspaces();
  const std::size_t least = least_since_trim.load(kRelaxed);
  if (resident < least) least_since_trim.store(resident, kRelaxed);
  if (resident < least + least / 16 + 8 * kMebibyte) return;

  const Clock::time_point start = Clock::now();
  if (start < next_chance.load(kRelaxed)) return;
  least_since_trim.store(resident, kRelaxed);
  next().malloc_trim(0);
  // A trim visits every free block of the heap. This keeps that within 1% of the program's time.
  next_chance.store(start + 100 * (Clock::now() - start), kRelaxed);
}

}  // namespace

void tend_glibc_heap(std::size_t served_bytes) noexcept {
  if (!next().is_glibc_malloc) return;
  show_largest_size(served_bytes);
  trim_if_workspace_has_grown();
}

}  // namespace tenure::preload
