#pragma once

#include <cstddef>

namespace tenure {

/// How an adaptive workspace has fared with the plans that it makes for a repeating cycle. Only
/// large blocks that are requested while it follows a plan are counted.
struct PlanStats {
  std::size_t plans = 0;  ///< how often it planned
  std::size_t hits = 0;   ///< blocks that went where a plan had them
  /// Blocks that outlive the next cycle too, and so are left to best fit.
  std::size_t misses_long_lived = 0;

  // Each of these ends its plan.
  std::size_t misses_unexpected = 0;   ///< an extra, missing or resized request, or a second thread
  std::size_t misses_unavailable = 0;  ///< the place was not free yet, or could not get memory
};

/// What keeping a `ram_budget` takes. All but the first count from when the workspace was made.
struct PagingStats {
  std::size_t on_disk_bytes = 0;  ///< live bytes that are not in RAM now
  std::size_t written_bytes = 0;
  std::size_t read_bytes = 0;
  double waited_seconds = 0;  ///< how long the loop stood still for the disk
};

/// What a workspace holds, and why. An adaptive workspace counts the bytes that were asked for;
/// a bump one counts them with their padding and, unless it is a ring, until the scope ends.
struct WorkspaceStats {
  /// The unit of the `pages_` counters, on every machine. Each is a sum of bytes, rounded up.
  static constexpr std::size_t kPageBytes = std::size_t{2} << 20;

  std::size_t cycles = 0;  ///< outermost scopes that have ended

  std::size_t live_bytes = 0;
  /// Since the workspace was made. While several threads allocate at once, this and the other
  /// peaks can be off by the small blocks that each has made or freed most recently.
  std::size_t peak_live_bytes = 0;
  std::size_t last_cycle_bytes = 0;  ///< the peak of live bytes in the cycle that ended last
  /// Adaptive: the peak of live bytes over this cycle and the last 16. Bump: the peak that the
  /// buffer is sized for.
  std::size_t floor_bytes = 0;
  /// Live bytes that were already live when the last cycle ended. Steady growth here is a leak.
  std::size_t outlived_bytes = 0;

  /// Memory held, spills included. The kernel's count is lower while some of it is untouched.
  std::size_t resident_bytes = 0;
  /// Bump: the size of the buffer, as soon as it is learnt. Adaptive: the addresses that this cycle
  /// or the last has used, in steps of 2 MiB, and at least the resident ones.
  std::size_t capacity_bytes = 0;
  std::size_t spilled_bytes = 0;  ///< live bytes in heap blocks of their own
  std::size_t used_bytes = 0;     ///< bump: the offset in the buffer

  // Adaptive only, since the workspace was made.
  std::size_t pages_moved = 0;      ///< warm pages given a new address, in place of a fault
  std::size_t pages_committed = 0;  ///< cold pages taken from the system: each will fault
  std::size_t pages_released = 0;   ///< pages given back
  PlanStats planning = {};
  PagingStats paging = {};
  /// Under `tenure run --share`: what this process would need on top without that.
  std::size_t saved_by_sharing_bytes = 0;
};

}  // namespace tenure
