#include "workspace/common/heap_trim.hpp"

#include <atomic>
#include <chrono>
#include <cstddef>

#include "workspace/common/observation.hpp"

namespace tenure::detail {

void trim_heap_if_workspaces_have_grown(void (*trim)()) noexcept {
  using Timer = std::chrono::steady_clock;
  constexpr auto kRelaxed = std::memory_order_relaxed;
  constexpr std::size_t kLeastGrowth = std::size_t{8} << 20;
  static constinit std::atomic<std::size_t> least_since_trim = 0;
  static constinit std::atomic<Timer::time_point> next_chance{Timer::time_point()};

  const std::size_t resident = resident_bytes_in_workspaces();
  const std::size_t least = least_since_trim.load(kRelaxed);
  if (resident < least) least_since_trim.store(resident, kRelaxed);
  if (resident < least + least / 16 + kLeastGrowth) return;

  const Timer::time_point start = Timer::now();
  if (start < next_chance.load(kRelaxed)) return;
  least_since_trim.store(resident, kRelaxed);
  trim();
  // A trim visits every free block of the heap. This keeps that within 1% of the program's time.
  next_chance.store(start + 100 * (Timer::now() - start), kRelaxed);
}

}  // namespace tenure::detail
