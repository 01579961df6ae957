#pragma once

#include <tenure/trace/trace.hpp>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// Reads the format of docs/planner.md. Each error names the line and the column.
[[nodiscard]] Trace read_csv(InputFile input);

}  // namespace tenure::detail
