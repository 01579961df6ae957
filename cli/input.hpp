#pragma once

#include <tenure/trace/trace_file.hpp>

#include <string>

namespace tenure::cli {

/// Reads a CSV file or a profile. If no device is given and a profile has several, it says on
/// standard error which one it has taken.
[[nodiscard]] detail::TraceFile read_input(const std::string& path, const std::string& device);

}  // namespace tenure::cli
