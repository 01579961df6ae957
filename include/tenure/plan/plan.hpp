#pragma once

#include <tenure/base/api.h>
#include <tenure/trace/block.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace tenure {

/// How good a plan is, in bytes: `floor <= lower_bound <= height`.
struct PlanBounds {
  /// The largest `offset + size`.
  std::size_t height = 0;
  /// No plan is lower than this, so the remaining gap is `height - lower_bound`.
  std::size_t lower_bound = 0;
  /// The peak of the bytes that are live at once.
  std::size_t floor = 0;
};

/// With a capacity, the plan fits if `height <= capacity`, and none can if
/// `lower_bound > capacity`. If neither holds, the planner was stopped first.
struct Plan : PlanBounds {
  /// One per block, in the order given.
  std::vector<std::size_t> offsets = {};
  /// The work done, in the units of PlanOptions::steps.
  std::uint64_t steps = 0;
};

struct PlanOptions {
  /// Stop as soon as the plan is within this height, or no plan can be. Without it, minimise.
  std::optional<std::size_t> capacity = {};
  /// Stop after this much work on each thread. A step is about a nanosecond, but is counted, not
  /// timed. The default takes up to about 50 ms, or is no limit if there is a timeout.
  std::optional<std::uint64_t> steps = {};
  /// Stop after this long. Without it, no clock is read.
  std::optional<std::chrono::duration<double>> timeout = {};
  /// Counts the calling thread, so 1 starts none.
  unsigned threads = 1;
  /// Called on the calling thread every few milliseconds once there is a plan. Return false to stop
  /// and keep that plan. An exception stops the planner too, and reaches the caller.
  std::function<bool(const PlanBounds&)> on_progress = {};
};

/// Gives each block an offset such that no two use the same byte at the same time.
///
/// A first plan is always completed, at about a microsecond a block, and is then improved until it
/// is good enough or a limit, or the end of memory, is reached. On one thread and within a budget
/// of steps, the result is reproducible, and the order of the blocks only decides which of two
/// equal blocks lies where.
///
/// Throws std::invalid_argument for a malformed block, pinned offsets that contradict each other,
/// more than 50 million blocks, or sizes that add up to more than 2^62.
[[nodiscard]] TENURE_API Plan plan_offsets(std::span<const Block> blocks,
                                           const PlanOptions& options = {});

}  // namespace tenure
