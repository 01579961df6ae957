#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "remap/tuning.hpp"

namespace tenure::detail {

/// Decides whether the kernel is to read around each frozen page that it misses.
///
/// A sweep reads many windows for each miss, because the kernel then reads ahead. Jumping about
/// reads one at most, and wastes it. Without read-around nothing tells the two apart, so it is
/// tried again, ever more rarely. A program that jumps about in memory which would fit will soon
/// have missed all of it, and so gets an allowance of that size. This calls nothing.
class ReadAround {
 public:
  /// The frozen frames of which some pages are in RAM, and some are not.
  struct PartlyRead {
    std::size_t bytes = 0;
    std::size_t resident_bytes = 0;
  };

  explicit ReadAround(std::size_t window_bytes) noexcept : window_bytes_(window_bytes) {}

  [[nodiscard]] bool is_on() const noexcept { return is_on_; }

  /// Takes the process's totals, and returns whether the answer has changed.
  bool observe(std::size_t read_bytes, std::size_t misses) noexcept {
    const std::size_t new_misses = misses - misses_then_;
    if (new_misses < (is_on_ ? freeze_tuning::kMissesOfATrial : misses_to_next_trial_))
      return false;
    const std::size_t new_bytes = read_bytes - std::exchange(read_bytes_then_, read_bytes);
    misses_then_ = misses;
    if (!is_on_) {
      debt_bytes_ -= std::min(debt_bytes_, freeze_tuning::kMostWaste * new_bytes);
      return is_on_ = true;
    }
    const bool is_wasted = new_bytes <= new_misses * window_bytes_;
    if (new_bytes < allowance_bytes_) {
      allowance_bytes_ -= new_bytes;
      debt_bytes_ += is_wasted ? new_bytes : 0;
      return false;
    }
    allowance_bytes_ = 0;
    misses_to_next_trial_ =
        is_wasted ? std::min(2 * misses_to_next_trial_, freeze_tuning::kMostMissesBetweenTrials)
                  : freeze_tuning::kLeastMissesBetweenTrials;
    is_on_ = !is_wasted;
    return is_wasted;
  }

  /// Call when it has come on.
  void grant_allowance(PartlyRead frames, std::size_t ceiling) noexcept {
    const bool is_worth_it =
        frames.bytes <= ceiling - ceiling / freeze_tuning::kDivisorOfRest &&
        freeze_tuning::kPagesForTheTimeOfOne * frames.resident_bytes >= frames.bytes;
    if (is_worth_it && debt_bytes_ == 0) allowance_bytes_ = frames.bytes - frames.resident_bytes;
  }

 private:
  std::size_t window_bytes_;
  std::size_t read_bytes_then_ = 0;
  std::size_t misses_then_ = 0;
  std::size_t misses_to_next_trial_ = freeze_tuning::kLeastMissesBetweenTrials;
  std::size_t allowance_bytes_ = 0;
  std::size_t debt_bytes_ = 0;
  bool is_on_ = true;
};

}  // namespace tenure::detail
