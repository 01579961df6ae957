#pragma once

// For Tenure's own adapter for PyTorch. None of it is promised to other programs.

#include <cstddef>

namespace tenure::detail {

/// What a workspace on a GPU has of the driver. The totals count from when it was made.
struct DriverUsage {
  std::size_t resident_bytes = 0;
  std::size_t released_bytes = 0;
  std::size_t chunks = 0;  ///< the driver's allocations
  std::size_t released_chunks = 0;
  /// Blocks that are freed, but that another stream may still be using.
  std::size_t held_back_blocks = 0;
  std::size_t held_back_bytes = 0;
  std::size_t device_waits = 0;
  std::size_t retries = 0;  ///< requests that found the GPU full, and had idle memory released
};

}  // namespace tenure::detail
