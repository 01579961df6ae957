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
  /// Takes each frame that faults, and how many the mapped files have. Returns whether the program
  /// is picking rows, and this is one of those touches.
  [[nodiscard]] bool note_touch(std::uintptr_t frame, std::size_t frame_count) noexcept {
    // A model picks rows too, of its embeddings, but from no more frames than it then streams.
    constexpr std::size_t kMostPatience = 1024;
    const std::size_t patience = std::min(frame_count, kMostPatience);
    const auto was_touched = [&](std::uintptr_t other) {
      return std::find(recent_.begin(), recent_.end(), other) != recent_.end();
    };
    if (was_touched(frame)) return lead_ > patience;  // another thread may have been waiting for it
    const bool is_apart = !was_touched(frame - kFrameBytes) && !was_touched(frame + kFrameBytes);
    recent_[touches_++ % recent_.size()] = frame;
    lead_ = is_apart ? std::min(lead_ + 1, 2 * patience) : lead_ - std::min<std::size_t>(lead_, 1);
    return is_apart && lead_ > patience;
  }

 private:
  std::array<std::uintptr_t, 8> recent_{};
  std::size_t touches_ = 0;
  std::size_t lead_ = 0;  // of the touches that lay apart over the others
};

}  // namespace tenure::detail
