#pragma once

#include <string_view>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// Refuses the file, naming the tool that made it, if it starts as a capture of another memory
/// profiler does.
void refuse_foreign_capture(const InputFile& file, std::string_view start);

}  // namespace tenure::detail
