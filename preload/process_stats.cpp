// The one call that is not libc's: it lets the process read the statistics of its own workspace.

#include <tenure/workspace/framework.hpp>

#include <algorithm>
#include <optional>
#include <type_traits>

#include "preload/cap/handover.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/next_functions.hpp"
#include "preload/has_cap.hpp"

namespace tenure::preload {
namespace {

/// After the handover the swapper has the blocks, and the workspace's other figures stand still.
void follow_swapper(WorkspaceStats& stats, const detail::SwapStats& swap) noexcept {
  const std::size_t held = swap.use.held_bytes;
  const std::size_t live = swap.use.live_bytes;
  stats.live_bytes = live;
  stats.floor_bytes = stats.peak_live_bytes = std::max(stats.peak_live_bytes, swap.peak_live_bytes);
  stats.resident_bytes = held;
  stats.capacity_bytes = std::max(live, held);
  stats.paging = {.on_disk_bytes = live - std::min(live, held),
                  .written_bytes = swap.written_bytes,
                  .read_bytes = swap.read_bytes,
                  .waited_seconds = swap.waited.count()};
}

std::optional<WorkspaceStats> process_stats() noexcept {
  if constexpr (kHasCap) {
    const WorkspaceVisit visit;
    if (visit.is_admitted()) return workspace_stats();
    WorkspaceStats stats = stats_at_handover();
    follow_swapper(stats, swapper()->stats());
    return stats;
  }
  return workspace_stats();
}

}  // namespace

TENURE_INTERPOSE bool tenure_detail_process_stats(WorkspaceStats* stats,
                                                  std::size_t stats_bytes) noexcept {
  if (stats_bytes != sizeof(WorkspaceStats)) return false;
  const std::optional<WorkspaceStats> now = process_stats();
  if (now) *stats = *now;
  return now.has_value();
}

static_assert(std::is_same_v<decltype(tenure_detail_process_stats), detail::ReadProcessStats>);

}  // namespace tenure::preload
