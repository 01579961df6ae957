#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>

#include "base/clock.hpp"

namespace tenure::detail {

/// Keeps a chore that could come at any rate within a share of the time. It is ready when it is
/// all zeros, and any thread or process may use it.
class TimeShare {
 public:
  /// Returns whether it ran. Of the callers that come at once, one runs it. The next turn
  /// comes after so many times its cost.
  template <class Chore>
  bool run_if_due(Chore chore, int times_its_cost = 100) noexcept {
    constexpr Seconds kLongestChore{1};  // so that one which was killed does not hold up the rest
    const Seconds start = read_clock(CLOCK_MONOTONIC);
    Seconds turn = next_turn_.load(std::memory_order_relaxed);
    if (start < turn || !next_turn_.compare_exchange_strong(turn, start + kLongestChore))
      return false;
    // Time in which the thread had no core is not the chore's.
    const Seconds used_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    chore();
    next_turn_ = start + times_its_cost * (read_clock(CLOCK_THREAD_CPUTIME_ID) - used_before);
    return true;
  }

 private:
  std::atomic<Seconds> next_turn_{};
};

}  // namespace tenure::detail
