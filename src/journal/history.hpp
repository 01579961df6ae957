#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tenure::detail {

/// A value over the whole life of a process, in a fixed number of windows. When they are all used,
/// neighbours merge, so a week takes no more room than a second. `Merge()(a, b)` chooses what a
/// window keeps of two values. It is ready when it is all zeros.
template <class Value, std::size_t Windows, class Merge>
struct History {
  static constexpr std::uint64_t kShortestWindowMs = 16;
  static constexpr std::uint32_t kMostDoublings = 32;

  std::uint32_t doublings;
  std::uint32_t count;
  std::array<Value, Windows> values;

  [[nodiscard]] std::uint64_t window_ms() const noexcept { return kShortestWindowMs << doublings; }
  [[nodiscard]] std::span<const Value> windows() const noexcept { return {values.data(), count}; }
  [[nodiscard]] bool is_valid() const noexcept {
    return doublings <= kMostDoublings && count <= Windows;
  }

  /// The value has been `level` from the last change until now.
  void advance(std::uint64_t now_ms, const Value& level) noexcept {
    while (now_ms >= count * window_ms()) {
      if (count < Windows) {
        values[count++] = level;
        continue;
      }
      if (doublings == kMostDoublings) return;
      for (std::size_t index = 0; index < Windows / 2; ++index)
        values[index] = Merge()(values[2 * index], values[2 * index + 1]);
      count = Windows / 2;
      ++doublings;
    }
  }

  void change(std::uint64_t now_ms, const Value& before, const Value& after) noexcept {
    advance(now_ms, before);
    values[count - 1] = Merge()(values[count - 1], after);
  }
};

}  // namespace tenure::detail
