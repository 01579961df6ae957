#pragma once

#include <compare>
#include <cstddef>

#include "device/region.hpp"

namespace tenure::detail {

/// A number of pages of `kPageBytes`, which cannot be taken for a number of bytes.
struct Pages {
  std::size_t count = 0;

  /// Rounded down.
  static constexpr Pages in(std::size_t bytes) noexcept { return {bytes / kPageBytes}; }
  [[nodiscard]] constexpr std::size_t bytes() const noexcept { return count * kPageBytes; }
  [[nodiscard]] constexpr bool any() const noexcept { return count != 0; }
  [[nodiscard]] constexpr bool none() const noexcept { return count == 0; }

  constexpr Pages& operator+=(Pages more) noexcept { return count += more.count, *this; }
  constexpr Pages& operator-=(Pages fewer) noexcept { return count -= fewer.count, *this; }
  friend constexpr Pages operator+(Pages one, Pages other) noexcept { return one += other; }
  friend constexpr Pages operator-(Pages one, Pages other) noexcept { return one -= other; }
  friend constexpr auto operator<=>(Pages, Pages) = default;
};

inline constexpr Pages kPagesPerFrame = Pages::in(kFrameBytes);

}  // namespace tenure::detail
