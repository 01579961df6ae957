#pragma once

// For Tenure's own command and preloaded library. It is not promised to other programs.

#include <tenure/base/api.h>

#include <chrono>
#include <string>

namespace tenure::detail {

using Seconds = std::chrono::duration<double>;

/// Reads a time as MiniMalloc does ("30s", "1m30s", "0.5h", "inf"), or a bare number of seconds.
/// Throws std::invalid_argument.
[[nodiscard]] TENURE_API Seconds parse_duration(const std::string& text);

}  // namespace tenure::detail
