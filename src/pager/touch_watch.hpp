#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "pager/frame_store.hpp"
#include "pager/policy/tuning.hpp"

namespace tenure::detail {

/// Closes frames again a while after they were opened, so that their next touch is seen.
///
/// That is after a few more blocks have been made, which is about the end of an operator, or when
/// the open frames pass an eighth of the budget. A kernel that strides through more than that would
/// fault at every step, so the window widens while frames return as soon as they are closed.
class TouchWatch {
 public:
  explicit TouchWatch(FrameStore& store) noexcept : store_(store) {}

  void note_birth() noexcept { ++births_; }

  /// Call before the frame is opened.
  void note_opening(PagedFrame& frame) noexcept {
    frame.opened_at_birth = births_;
    if (frame.access != Access::None) return;
    const bool is_back_soon =
        microsecond() - frame.closed_at_microsecond < frame_tuning::kSoonAfterClosing.count();
    widening_ =
        is_back_soon ? widening_ + 1 : std::max(widening_ - 1.0 / frame_tuning::kSmallDivisor, 0.0);
  }

  void close_old_frames(std::size_t budget) noexcept {
    widening_ = std::min(widening_, frame_tuning::kMostWidening * static_cast<double>(budget));
    const std::size_t most_open =
        std::max(budget / frame_tuning::kSmallDivisor, frame_tuning::kFewFrames) +
        static_cast<std::size_t>(widening_);
    const std::uint32_t now = microsecond();
    while (PagedFrame* const frame = store_.open_frames().front()) {
      const bool is_crowded_out = store_.open_frames().size() > most_open;
      if (!is_crowded_out && births_ - frame->opened_at_birth < frame_tuning::kBirthsOfAnOperator)
        break;
      frame->closed_at_microsecond = is_crowded_out ? now : 0;
      store_.begin_closing(*frame);
    }
    store_.finish_closing();
  }

 private:
  static std::uint32_t microsecond() noexcept {
    return static_cast<std::uint32_t>(std::chrono::steady_clock::now().time_since_epoch() /
                                      std::chrono::microseconds(1));
  }

  FrameStore& store_;
  std::uint32_t births_ = 0;
  double widening_ = 0;  // in frames
};

}  // namespace tenure::detail
