#pragma once

#include <cstddef>
#include <string>

namespace tenure {

/// What a profile or a memory snapshot tells of PyTorch's caching allocator, beyond its blocks. Any
/// other trace has zeros.
struct AllocatorFigures {
  /// The most that it held of the device's memory, in use or cached.
  std::size_t reserved_bytes = 0;
  /// 1 if the blocks are only those that were live when a snapshot was taken.
  std::size_t lacks_history = 0;

  /// How often it ran out of memory. The figures below are of the last time.
  std::size_t failures = 0;
  std::size_t failed_bytes = 0;           ///< the request
  std::string failed_line = {};           ///< such as `train.py:41`; empty if unknown
  std::size_t free_at_failure_bytes = 0;  ///< on the device, beyond what was reserved
  std::size_t reserved_at_failure_bytes = 0;
  std::size_t live_at_failure_bytes = 0;

  bool operator==(const AllocatorFigures&) const = default;
};

}  // namespace tenure
