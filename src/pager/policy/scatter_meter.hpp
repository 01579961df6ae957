#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "device/region.hpp"
#include "pager/policy/tuning.hpp"

namespace tenure::detail {

/// Tells a program that picks rows out of its blocks from one that streams through them. Only the
/// second gains from having whole frames read. It touches most frames soon after a neighbour,
/// whatever the order of its tensors and however many threads share one, or else spends time on
/// each. It is told the time.
class ScatterMeter {
 public:
  /// Takes each frame that the program has to wait for, and for how long the thread has computed
  /// since its last. Returns whether the program is picking rows, and this is one of those touches.
  [[nodiscard]] bool note_miss(std::uintptr_t frame, Seconds computed) noexcept {
    const auto was_missed = [&](std::uintptr_t other) {
      return std::ranges::find(recent_, other) != recent_.end();
    };
    const bool is_wasted = computed < frame_tuning::kLeastUseOfAFrame &&
                           !was_missed(frame - kFrameBytes) && !was_missed(frame + kFrameBytes);
    recent_[misses_++ % recent_.size()] = frame;
    lead_ = is_wasted ? std::min(lead_ + 1, 2 * frame_tuning::kMostWastedReads)
                      : lead_ - std::min<std::size_t>(lead_, 1);
    return is_wasted && lead_ > frame_tuning::kMostWastedReads;
  }

 private:
  std::array<std::uintptr_t, 4> recent_{};
  std::size_t misses_ = 0;
  std::size_t lead_ = 0;  // of the wasted reads over the others
};

}  // namespace tenure::detail
