#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace tenure {

/// A stretch [lower, upper) of a block's life in which it needs only its bytes
/// [window_lower, window_upper): by default, none.
struct Gap {
  std::int64_t lower = 0;
  std::int64_t upper = 0;
  std::size_t window_lower = 0;
  std::size_t window_upper = 0;

  bool operator==(const Gap&) const = default;
};

/// `size` bytes that are live during [lower, upper), on any clock.
struct Block {
  std::int64_t lower = 0;
  std::int64_t upper = 0;
  std::size_t size = 0;
  /// The offset is a multiple of this, which need not be a power of two.
  std::size_t alignment = 1;
  /// Where the block must lie. A planner keeps it there.
  std::optional<std::size_t> offset = {};
  /// In order, disjoint, and inside the lifetime.
  std::vector<Gap> gaps = {};

  bool operator==(const Block&) const = default;
};

}  // namespace tenure
