#pragma once

#include <tenure/trace/cycle_figures.hpp>

#include <cstddef>
#include <string>

namespace tenure {

/// A workspace and the process around it at one moment, for `report_text`. Unlike a Trace, it needs
/// no recording.
struct Summary {
  std::string workspace_name;
  std::size_t floor_bytes = 0;
  /// Of the running cycle, but the traffic with the disk counts from when the workspace was made.
  CycleFigures now = {};
  /// Whether most cycles differ from the one before. It counts in place of `now.shapes_vary`.
  bool shapes_vary = false;
};

}  // namespace tenure
