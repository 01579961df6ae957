#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "device/region.hpp"

namespace tenure::detail {

/// Tells a program that picks rows out of a mapped file from one that streams tensors through it.
/// Only the second gains from having whole frames read ahead. It touches most frames soon after a
/// neighbour, whatever the order of its tensors and however many threads share one.
class ScatterMeter {
 public:
  /// Takes each frame that faults. Returns whether most have lately lain apart from the last few.
  [[nodiscard]] bool note_touch(std::uintptr_t frame) noexcept {
    constexpr int kLeadToBeScattered = 32;
    const auto was_touched = [&](std::uintptr_t other) {
      return std::find(recent_.begin(), recent_.end(), other) != recent_.end();
    };
    if (!was_touched(frame)) {  // otherwise another thread was waiting for it too
      const bool is_apart = !was_touched(frame - kFrameBytes) && !was_touched(frame + kFrameBytes);
      recent_[touches_++ % recent_.size()] = frame;
      lead_ = std::clamp(lead_ + (is_apart ? 1 : -1), 0, 2 * kLeadToBeScattered);
    }
    return lead_ > kLeadToBeScattered;
  }

 private:
  std::array<std::uintptr_t, 8> recent_{};
  std::size_t touches_ = 0;
  int lead_ = 0;  // of the touches that lay apart over the others
};

}  // namespace tenure::detail
