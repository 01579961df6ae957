#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/align.hpp"
#include "device/region.hpp"

namespace tenure::detail {

/// A stretch of addresses.
struct Extent {
  std::uintptr_t address = 0;
  std::size_t bytes = 0;

  /// The pages under a block that starts on one.
  static Extent under(std::uintptr_t address, std::size_t bytes) noexcept {
    return {address, align_up(bytes, kPageBytes)};
  }

  [[nodiscard]] std::uintptr_t end() const noexcept { return address + bytes; }
  [[nodiscard]] bool contains(std::uintptr_t other) const noexcept {
    return other - address < bytes;
  }
  /// What it has in common with another, which may be nothing.
  [[nodiscard]] Extent overlap(Extent other) const noexcept {
    const std::uintptr_t first = std::max(address, other.address);
    return {first, std::max(std::min(end(), other.end()), first) - first};
  }

  /// The frames that it covers whole, which may be none.
  [[nodiscard]] Extent whole_frames() const noexcept {
    const std::uintptr_t first = align_up(address, kFrameBytes);
    return {first, std::max(align_down(end(), kFrameBytes), first) - first};
  }
  /// The frames that it covers whole or in part.
  [[nodiscard]] Extent touched_frames() const noexcept {
    const std::uintptr_t first = align_down(address, kFrameBytes);
    return {first, bytes != 0 ? align_up(end(), kFrameBytes) - first : 0};
  }

  /// Calls `visit(address)` with the start of each of those.
  template <class Visit>
  void for_each_frame(Visit visit) const {
    const Extent frames = touched_frames();
    for (std::uintptr_t frame = frames.address; frame < frames.end(); frame += kFrameBytes) {
      visit(frame);
    }
  }
};

}  // namespace tenure::detail
