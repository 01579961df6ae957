#pragma once

#include <tenure/trace/trace_file.hpp>

#include <string_view>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// Turns what torch.cuda.memory._dump_snapshot has written into the blocks of one device. Without a
/// choice, a device that ran out of memory comes before a busier one.
[[nodiscard]] TraceFile read_snapshot(InputFile file, std::string_view device);

}  // namespace tenure::detail
