#include "workspace/common/heap_trim.hpp"

#include <atomic>
#include <cstddef>

#include "base/time_share.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::detail {

void trim_heap_if_workspaces_have_grown(void (*trim)()) noexcept {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  constexpr std::size_t kLeastGrowth = std::size_t{8} << 20;
  static constinit std::atomic<std::size_t> least_since_trim = 0;
  static constinit TimeShare share;  // a trim visits every free block of the heap

  const std::size_t resident = resident_bytes_in_workspaces();
  const std::size_t least = least_since_trim.load(kRelaxed);
  if (resident < least) least_since_trim.store(resident, kRelaxed);
  if (resident < least + least / 16 + kLeastGrowth) return;

  share.run_if_due([&] {
    least_since_trim.store(resident, kRelaxed);
    trim();
  });
}

}  // namespace tenure::detail
