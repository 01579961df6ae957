#pragma once

#include <cstddef>
#include <cstdint>

namespace tenure {

/// What a workspace measured in one cycle, beyond what its blocks show. Amounts are those at the
/// cycle's end unless noted.
struct CycleFigures {
  std::int64_t cycle = 0;

  std::size_t live_bytes = 0;
  std::size_t peak_bytes = 0;  ///< the most that was live during the cycle, on disk or not
  std::size_t resident_bytes = 0;
  std::size_t spilled_bytes = 0;

  std::size_t budget_bytes = 0;  ///< 0 for none
  std::size_t on_disk_bytes = 0;
  std::size_t written_bytes = 0;        ///< to disk, during the cycle
  std::size_t waited_microseconds = 0;  ///< for the disk, during the cycle

  // The process's resident memory that is not the workspace's.
  std::size_t heap_bytes = 0;
  std::size_t mapped_file_bytes = 0;
  std::size_t shared_bytes = 0;
  /// `heap_bytes` once the loop was warm, which is usually after its second cycle; 0 if unknown.
  std::size_t warm_heap_bytes = 0;

  // What may explain a growing heap, as 1 or 0. Only the latest figures have these.
  std::size_t shapes_vary = 0;  ///< most cycles have differed from the one before
  std::size_t uses_onednn = 0;  ///< oneDNN has taken memory through PyTorch

  // What a recording has no blocks for, since it began. Only its latest figures have these.
  /// How many ran when they held the most. It is 1 if they all ended before they could be counted.
  std::size_t child_processes = 0;
  std::size_t child_bytes = 0;  ///< the most that they were seen to hold, and not to share
  /// The most that the heap and shared memory are known to have grown since the first block.
  std::size_t outside_growth_bytes = 0;

  bool operator==(const CycleFigures&) const = default;
};

}  // namespace tenure
