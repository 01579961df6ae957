#pragma once

#include <tenure/trace/trace_file.hpp>

#include <string>

namespace tenure::cli {

/// Reads a CSV file, a profile or a snapshot. If no device is given and it has several, it says on
/// standard error which one it has taken.
[[nodiscard]] detail::TraceFile read_input(const std::string& path, const std::string& device);

}  // namespace tenure::cli
