#pragma once

#include <tenure/base/duration.hpp>

#include "base/clock.hpp"

namespace tenure::preload {

/// Keeps a chore that could come at any rate within a fiftieth of the time. Not thread-safe.
class TimeShare {
 public:
  /// Returns whether it ran.
  template <class Chore>
  bool run_if_due(Chore chore) noexcept {
    const detail::Seconds start = detail::read_clock(CLOCK_MONOTONIC);
    if (start < next_turn_) return false;
    // Time in which the thread had no core is not the chore's.
    const detail::Seconds used_before = detail::read_clock(CLOCK_THREAD_CPUTIME_ID);
    chore();
    next_turn_ = start + 50 * (detail::read_clock(CLOCK_THREAD_CPUTIME_ID) - used_before);
    return true;
  }

 private:
  detail::Seconds next_turn_{};
};

}  // namespace tenure::preload
