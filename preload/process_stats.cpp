// The one call that is not libc's: it lets the process read the statistics of its own workspace.

#include <tenure/workspace/framework.hpp>

#include <algorithm>
#include <optional>
#include <type_traits>

#include "device/machine.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/next_call.hpp"
#include "preload/has_cap.hpp"

namespace tenure::preload {
namespace {

/// The workspace counts its pages as resident wherever they are.
[[maybe_unused]] void add_paging(WorkspaceStats& stats,
                                 const detail::PagingTotals& paging) noexcept {
  stats.resident_bytes = std::min(stats.resident_bytes, detail::process_memory().anonymous_bytes);
  stats.paging = {.on_disk_bytes = paging.stored_bytes,
                  .written_bytes = paging.written_bytes,
                  .read_bytes = paging.read_bytes,
                  .waited_seconds = paging.waited.count()};
}

std::optional<WorkspaceStats> process_stats() noexcept {
  std::optional<WorkspaceStats> stats = workspace_stats();
  if constexpr (kHasCap) {
    if (stats && is_cap_on() && process_cap->governor().has_paged())
      add_paging(*stats, process_cap->governor().totals());
    if (stats) stats->saved_by_sharing_bytes = saved_by_sharing();
  }
  return stats;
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
