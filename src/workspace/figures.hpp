#pragma once

#include <tenure/trace/summary.hpp>
#include <tenure/workspace/stats.hpp>

#include "workspace/common/placement.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// A workspace's statistics beside the rest of the process's memory, as they are now, so the peak
/// is just what is live. The traffic with the disk counts from when the workspace was made. Never
/// allocates.
[[nodiscard]] CycleFigures figures_of(const Settings& settings,
                                      const WorkspaceStats& stats) noexcept;

[[nodiscard]] Summary summary_of(const Settings& settings, Placement& placement);

}  // namespace tenure::detail
