// WorkspaceStats and its parts.

#include <tenure/workspace/framework.hpp>

#include <dlfcn.h>

#include "bindings.hpp"

namespace tenure::python {
namespace {

std::string describe(const Snapshot& stats) {
  return "WorkspaceStats(cycles=" + std::to_string(stats.cycles) +
         ", live=" + format_bytes(stats.live_bytes) +
         ", peak_live=" + format_bytes(stats.peak_live_bytes) +
         ", floor=" + format_bytes(stats.floor_bytes) +
         ", outlived=" + format_bytes(stats.outlived_bytes) +
         ", resident=" + format_bytes(stats.resident_bytes) + ")";
}

std::optional<Snapshot> preloaded_stats() {
  auto* const read = reinterpret_cast<detail::ReadProcessStats*>(
      dlsym(RTLD_DEFAULT, "tenure_detail_process_stats"));
  WorkspaceStats stats;
  if (read == nullptr || !read(&stats, sizeof stats)) return std::nullopt;
  return Snapshot{stats, {}};
}

}  // namespace

void bind_stats(nb::module_& module) {
  nb::class_<PlanStats>(module, "PlanStats", "How the plans for a repeating cycle have fared.")
      .def_ro("plans", &PlanStats::plans, "How often the workspace planned.")
      .def_ro("hits", &PlanStats::hits, "Blocks that went where a plan had them.")
      .def_ro("misses_long_lived", &PlanStats::misses_long_lived,
              "Blocks that outlive the next cycle too, and so are left to best fit.")
      .def_ro("misses_unexpected", &PlanStats::misses_unexpected,
              "Plans ended by an extra, missing or resized request, or by a second thread.")
      .def_ro("misses_unavailable", &PlanStats::misses_unavailable,
              "Plans ended because a place was not free yet, or could not get memory.");

  nb::class_<PagingStats>(module, "PagingStats", "What keeping a `ram_budget` takes.")
      .def_ro("on_disk_bytes", &PagingStats::on_disk_bytes, "Live bytes that are not in RAM now.")
      .def_ro("written_bytes", &PagingStats::written_bytes, "Written to disk since the beginning.")
      .def_ro("read_bytes", &PagingStats::read_bytes, "Read back since the beginning.")
      .def_ro("waited_seconds", &PagingStats::waited_seconds,
              "How long the loop has stood still for the disk.");

  using Stats = Snapshot;
  nb::class_<Stats>(module, "WorkspaceStats",
                    "What a workspace holds, and why. Print it for a short account.\n\nMemory is "
                    "counted in pages of 4 KiB. The `pages_` figures are totals since the "
                    "beginning,\nrounded up to units of 2 MiB.")
      .def_ro("cycles", &Stats::cycles, "Cycles that have ended.")
      .def_ro("live_bytes", &Stats::live_bytes, "Bytes in use now.")
      .def_ro("peak_live_bytes", &Stats::peak_live_bytes, "Their peak since the beginning.")
      .def_ro("last_cycle_bytes", &Stats::last_cycle_bytes, "Their peak in the last cycle.")
      .def_ro("floor_bytes", &Stats::floor_bytes, "Their peak over this cycle and the last 16.")
      .def_ro("outlived_bytes", &Stats::outlived_bytes,
              "Live bytes from earlier cycles. Steady growth here is a leak.")
      .def_ro("resident_bytes", &Stats::resident_bytes,
              "Memory held, idle pages included. The kernel counts less while some is untouched.")
      .def_ro("capacity_bytes", &Stats::capacity_bytes, "Addresses in use lately.")
      .def_ro("spilled_bytes", &Stats::spilled_bytes, "Live bytes in heap blocks of their own.")
      .def_ro("pages_moved", &Stats::pages_moved,
              "Warm memory moved in place of a fault, in units of 2 MiB.")
      .def_ro("pages_committed", &Stats::pages_committed,
              "Cold memory taken from the system, in units of 2 MiB.")
      .def_ro("pages_released", &Stats::pages_released, "Memory given back, in units of 2 MiB.")
      .def_ro("planning", &Stats::planning, "How its plans have fared.")
      .def_ro("paging", &Stats::paging, "Its traffic with the disk.")
      .def_ro("saved_by_sharing_bytes", &Stats::saved_by_sharing_bytes,
              "What this process would need on top without `tenure run --share`.")
      .def("__repr__", &describe)
      .def("__str__", [](const Stats& self) { return report_text(self.summary); })
      .def("_repr_html_", [](const Stats& self) { return report_table(self.summary); });

  module.def("preloaded_stats", &preloaded_stats, nb::call_guard<WithoutGil>(),
             "The figures of the workspace of `tenure run`, without an account, or None.");
}

}  // namespace tenure::python
