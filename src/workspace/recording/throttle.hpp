#pragma once

#include <chrono>
#include <cstdint>

namespace tenure::detail {

/// Keeps a chore to a small part of the time, unless it is urgent.
class Throttle {
 public:
  using Clock = std::chrono::steady_clock;

  /// After each chore it waits this many times as long as that took.
  explicit Throttle(int wait_factor) noexcept : wait_factor_(wait_factor) {}

  [[nodiscard]] bool is_affordable(Clock::time_point now) const noexcept { return now >= next_; }
  /// Even urgent chores wait for this, so that they are few in a run of any length.
  [[nodiscard]] bool have_cycles_doubled(std::int64_t cycle) const noexcept {
    return cycle >= 2 * last_cycle_;
  }

  void note_done(std::int64_t cycle, Clock::time_point start) noexcept {
    const Clock::time_point end = Clock::now();
    last_cycle_ = cycle;
    next_ = end + wait_factor_ * (end - start);
  }

 private:
  int wait_factor_;
  std::int64_t last_cycle_ = 0;
  Clock::time_point next_;
};

}  // namespace tenure::detail
