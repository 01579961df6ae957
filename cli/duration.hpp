#pragma once

#include <chrono>
#include <string>

namespace tenure::cli {

using Seconds = std::chrono::duration<double>;

/// Reads a time as MiniMalloc does ("30s", "1m30s", "0.5h", "inf"), or a bare number of seconds.
/// Throws std::invalid_argument.
[[nodiscard]] Seconds parse_duration(const std::string& text);

}  // namespace tenure::cli
