#pragma once

// The second pass over a profile: which operator made each block.

#include <tenure/trace/trace.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// Where and when a row of a trace was allocated.
struct Birth {
  std::int64_t thread;
  double time;
  std::size_t row;
};

/// Gives those rows the name of the outermost operator that was running on their thread, and the
/// pass that it belongs to. The trace has both columns already. Memory follows the births, however
/// many operators the file has.
void label_with_operators(InputFile& file, std::vector<Birth> births, Trace& trace);

}  // namespace tenure::detail
