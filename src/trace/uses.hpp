#pragma once

#include <tenure/trace/block.hpp>

#include <cstddef>
#include <cstdint>

namespace tenure::detail {

/// A stretch of time [lower, upper) in which a block needs its bytes [low, high). Neither is empty.
struct Use {
  std::int64_t lower;
  std::int64_t upper;
  std::int64_t low;
  std::int64_t high;
};

/// In order of time. The block is well formed.
template <class Visit>
void for_each_use(const Block& block, Visit&& visit) {
  const auto offer = [&](std::int64_t lower, std::int64_t upper, std::size_t low,
                         std::size_t high) {
    if (lower < upper && low < high) {
      visit(Use{lower, upper, static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)});
    }
  };
  std::int64_t resumed = block.lower;
  for (const Gap& gap : block.gaps) {
    offer(resumed, gap.lower, 0, block.size);
    offer(gap.lower, gap.upper, gap.window_lower, gap.window_upper);
    resumed = gap.upper;
  }
  offer(resumed, block.upper, 0, block.size);
}

}  // namespace tenure::detail
