#pragma once

#include <algorithm>
#include <cstddef>

#include "trace/remembered_cycles.hpp"

namespace tenure::detail {

/// Decides when a run of equal cycles is long enough to plan. A varying loop repeats by chance, and
/// one that evaluates now and then would lose each plan at once; neither should keep paying.
class PlanBackoff {
 public:
  [[nodiscard]] bool is_enough(std::size_t run_length, std::size_t cycles) const noexcept {
    return run_length >= needed_ && 2 * run_length >= std::min(cycles, kRememberedCycles);
  }

  /// Until a plan has proved itself, the next attempt needs a run twice as long.
  void note_attempt(std::size_t run_length) noexcept { needed_ = 2 * run_length; }

  /// Called while a plan is in use.
  void note_success(std::size_t run_length) noexcept {
    if (run_length >= std::max(needed_, 4 * kRememberedCycles)) needed_ = kShortestRun;
  }

 private:
  static constexpr std::size_t kShortestRun = 2;

  std::size_t needed_ = kShortestRun;
};

}  // namespace tenure::detail
