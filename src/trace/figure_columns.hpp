#pragma once

#include <tenure/trace/cycle_figures.hpp>

#include <array>
#include <string_view>

namespace tenure::detail {

struct FigureColumn {
  std::string_view name;
  std::size_t CycleFigures::*field;
  bool is_left_out_if_zero = false;
};

inline constexpr auto kFigureColumns = std::to_array<FigureColumn>({
    {"cycle_live_bytes", &CycleFigures::live_bytes},
    {"cycle_peak_bytes", &CycleFigures::peak_bytes},
    {"cycle_resident_bytes", &CycleFigures::resident_bytes},
    {"cycle_spilled_bytes", &CycleFigures::spilled_bytes},
    {"cycle_budget_bytes", &CycleFigures::budget_bytes},
    {"cycle_on_disk_bytes", &CycleFigures::on_disk_bytes},
    {"cycle_written_bytes", &CycleFigures::written_bytes},
    {"cycle_waited_microseconds", &CycleFigures::waited_microseconds},
    {"cycle_heap_bytes", &CycleFigures::heap_bytes},
    {"cycle_mapped_file_bytes", &CycleFigures::mapped_file_bytes},
    {"cycle_shared_bytes", &CycleFigures::shared_bytes},
    {"cycle_warm_heap_bytes", &CycleFigures::warm_heap_bytes},
    {"cycle_shapes_vary", &CycleFigures::shapes_vary, true},
    {"cycle_uses_onednn", &CycleFigures::uses_onednn, true},
    {"cycle_child_processes", &CycleFigures::child_processes, true},
    {"cycle_child_bytes", &CycleFigures::child_bytes, true},
    {"cycle_outside_growth_bytes", &CycleFigures::outside_growth_bytes, true},
});

}  // namespace tenure::detail
