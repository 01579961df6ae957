#pragma once

#include <tenure/trace/trace_file.hpp>

#include <string_view>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// Turns what torch.profiler has exported into the blocks of one device.
[[nodiscard]] TraceFile read_profile(InputFile file, std::string_view device);

}  // namespace tenure::detail
