#include "workspace/figures.hpp"

#include <tenure/workspace/framework.hpp>

#include <algorithm>
#include <atomic>

#include "device/machine.hpp"
#include "workspace/recording/recorder.hpp"

namespace tenure::detail {
namespace {

constinit std::atomic<bool> is_onednn_in_use = false;

/// The kernel counts less than the workspace does while some pages are untouched.
void deduct(std::size_t& total, std::size_t ours) noexcept { total -= std::min(total, ours); }

}  // namespace

void note_onednn() noexcept { is_onednn_in_use.store(true, std::memory_order_relaxed); }

CycleFigures figures_of(const Settings& settings, const WorkspaceStats& stats) noexcept {
  const WorkspaceConfiguration& configuration = settings.configuration;
  ProcessMemory others = process_memory();
  if (settings.recorder) deduct(others.anonymous_bytes, settings.recorder->heap_bytes());
  if (!settings.is_from_driver) {
    deduct(others.anonymous_bytes, stats.spilled_bytes);
    deduct(settings.is_in_private_ram                       ? others.anonymous_bytes
           : configuration.location == LocationPolicy::Mmap ? others.file_bytes
                                                            : others.shared_bytes,
           stats.resident_bytes - stats.spilled_bytes);
  }
  return {.live_bytes = stats.live_bytes,
          .peak_bytes = stats.live_bytes,
          .resident_bytes = stats.resident_bytes,
          .spilled_bytes = stats.spilled_bytes,
          .budget_bytes = configuration.ram_budget,
          .on_disk_bytes = stats.paging.on_disk_bytes,
          .written_bytes = stats.paging.written_bytes,
          .waited_microseconds = static_cast<std::size_t>(stats.paging.waited_seconds * 1e6),
          .heap_bytes = others.anonymous_bytes,
          .mapped_file_bytes = others.file_bytes,
          .shared_bytes = others.shared_bytes};
}

Summary summary_of(const Settings& settings, Placement& placement) {
  const WorkspaceStats stats = placement.stats();
  const HeapWatch watch = placement.heap_watch();
  CycleFigures now = figures_of(settings, stats);
  now.cycle = static_cast<std::int64_t>(stats.cycles);
  now.peak_bytes = std::max(now.live_bytes, placement.cycle_peak());
  now.warm_heap_bytes = watch.warm_anonymous_bytes.value_or(0);
  if (settings.is_in_private_ram) {
    deduct(now.warm_heap_bytes, watch.warm_resident_bytes);
  }
  // Untouched pages can hide the whole heap, and 0 would mean that the loop is not warm yet.
  if (watch.warm_anonymous_bytes)
    now.warm_heap_bytes = std::max<std::size_t>(now.warm_heap_bytes, 1);
  now.shapes_vary = watch.shapes_vary() ? 1 : 0;
  now.uses_onednn = is_onednn_in_use.load(std::memory_order_relaxed) ? 1 : 0;
  return {settings.name, stats.floor_bytes, now, watch.shapes_vary()};
}

}  // namespace tenure::detail
