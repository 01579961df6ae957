#pragma once

#include <cstddef>
#include <cstdint>

namespace tenure::detail {

/// How far a trace's clock advances when a block is made. Filling a block takes time in proportion
/// to its size, so this gives a page the same look as a real clock would, and gives it on every
/// run.
[[nodiscard]] constexpr std::int64_t ticks_to_make(std::size_t bytes) noexcept {
  constexpr std::size_t kBytesPerTick = std::size_t{64} << 10;
  return static_cast<std::int64_t>(1 + bytes / kBytesPerTick);
}

}  // namespace tenure::detail
