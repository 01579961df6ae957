#pragma once

#include <cstddef>

namespace tenure::detail {

/// How long a workspace remembers a peak. Long enough that a loop of varying shapes rarely has to
/// grow again, and short enough that an outlier's memory soon goes back.
inline constexpr std::size_t kRememberedCycles = 16;

}  // namespace tenure::detail
