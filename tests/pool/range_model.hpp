#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

namespace tenure::test {

/// Addresses and their sizes.
using SpanMap = std::map<std::uintptr_t, std::size_t>;

/// Knows only the ranges and the blocks. What is free follows from those, so it cannot get
/// coalescing wrong.
struct RangeModel {
  SpanMap ranges;
  SpanMap blocks;

  [[nodiscard]] SpanMap gaps(std::size_t least_size = 1) const {
    SpanMap found;
    for (const auto& [first, size] : ranges) {
      std::uintptr_t from = first;
      const auto add_until = [&](std::uintptr_t end) {
        if (end - from >= least_size) found[from] = end - from;
      };
      const auto blocks_end = blocks.lower_bound(first + size);
      for (auto block = blocks.lower_bound(first); block != blocks_end; ++block) {
        add_until(block->first);
        from = block->first + block->second;
      }
      add_until(first + size);
    }
    return found;
  }

  /// The lowest of the smallest gaps that hold `size`, as its address and size, or zeros.
  [[nodiscard]] std::pair<std::uintptr_t, std::size_t> best_fit(std::size_t size) const {
    std::pair<std::uintptr_t, std::size_t> best;
    for (const auto& gap : gaps(size)) {
      if (best.second == 0 || gap.second < best.second) best = gap;
    }
    return best;
  }

  /// The size of the gap that holds all of these bytes, or 0.
  [[nodiscard]] std::size_t gap_around(std::uintptr_t address, std::size_t size) const {
    for (const auto& [first, room] : gaps()) {
      if (first <= address && address + size <= first + room) return room;
    }
    return 0;
  }

  /// The most that the block could grow to.
  [[nodiscard]] std::size_t room_of(std::uintptr_t address) const {
    const std::uintptr_t end = address + blocks.at(address);
    return blocks.at(address) + (ranges.contains(end) ? 0 : gap_around(end, 1));
  }
};

}  // namespace tenure::test
