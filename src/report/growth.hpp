#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace tenure::detail {

/// Why some blocks pile up. The first five are leaks, and the rest need no cure.
enum class Cause {
  Graph,
  View,
  Kept,
  Cache,
  Unknown,
  Temporary,  ///< it was freed in the end
  Filling,    ///< its container has a bound, or each block has a variable of its own
  Slight,     ///< a few numbers a cycle
  Stopped,    ///< it has not risen for long, as a cache that is full
};

[[nodiscard]] constexpr bool is_leak(Cause cause) { return cause <= Cause::Unknown; }

/// For scripts, so it never changes.
[[nodiscard]] constexpr const char* key_of(Cause cause) {
  constexpr std::array kKeys = {"graph",     "view",    "kept",   "cache",  "unknown",
                                "temporary", "filling", "slight", "stopped"};
  return kKeys[static_cast<std::size_t>(cause)];
}

/// A program that logs its losses keeps less than this a cycle, and a million such cycles fit any
/// machine.
inline constexpr std::size_t kSlightGrowthBytes = 256;

/// All that grows for one cause.
struct Growth {
  Cause cause;
  std::size_t growth_bytes = 0;  ///< a cycle
  /// In Analysis::origins, the fastest growing first.
  std::vector<std::size_t> origins = {};
  /// Those that make the kept tensors of a graph, or else the variables that have one.
  std::vector<std::size_t> outputs = {};
};

}  // namespace tenure::detail
