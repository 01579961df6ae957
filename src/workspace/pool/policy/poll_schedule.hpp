#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "workspace/pool/policy/retention.hpp"

namespace tenure::detail {

/// Decides when the releaser looks at a pool: soon enough to see the rest of the process grow on
/// top of idle pages, or its container fill up, and otherwise as seldom as it can.
class PollSchedule {
 public:
  PollSchedule(const PoolClock& clock, const Retention& retention) noexcept
      : clock_(clock), retention_(retention) {}

  [[nodiscard]] bool is_on() const noexcept { return is_on_; }

  /// Whether a free has left enough idle pages to poll for, or to poll more often. It is true once
  /// for each, until `next` has been called.
  [[nodiscard]] bool is_needed(const Holdings& now) noexcept {
    if (now.idle() < idle_that_needs_poll_ || !clock_.is_running()) return false;
    idle_that_needs_poll_ = now.idle() < kHaste ? kHaste : SIZE_MAX;
    return true;
  }

  /// Nothing once there is no reason to poll. The room is that under the container's limit.
  [[nodiscard]] std::optional<Seconds> next(const Holdings& now, bool can_release,
                                            std::size_t room_bytes = SIZE_MAX) noexcept {
    // A loop has nothing to release at its peak, and should not start a thread in each step.
    is_on_ = can_release || clock_.since_last_request() < pool_tuning::kWindow;
    const std::optional<Seconds> was_calm_since = std::exchange(calm_since_, std::nullopt);
    if (!is_on_) {
      idle_that_needs_poll_ = now.idle() + pool_tuning::kIdleWorthWatching;
      return std::nullopt;
    }
    const Seconds until_full = std::min(Seconds(static_cast<double>(std::max(room_bytes, kHaste)) /
                                                pool_tuning::kFastestGrowthOfAContainer),
                                        PoolClock::kSlice);
    if (clock_.rest() > pool_tuning::kWindow)  // it sleeps, and does not grow
      return now.idle() < kHaste ? PoolClock::kSlice : until_full;
    const Demand& demand = retention_.demand_of_window();
    const bool is_hasty = less(now.resident, demand.trough) >= kHaste;
    idle_that_needs_poll_ = is_hasty ? SIZE_MAX : kHaste;
    if (!is_hasty) return PoolClock::kSlice;

    calm_since_ =
        retention_.is_under_pressure() ? clock_.now() : was_calm_since.value_or(clock_.now());
    const double trust = std::clamp(2 * (clock_.now() - *calm_since_) / pool_tuning::kWindow, 1.0,
                                    pool_tuning::kMostPollsSkipped);
    const std::size_t touched = std::min(
        now.resident, static_cast<std::size_t>(std::max<std::ptrdiff_t>(demand.process, 0)));
    const std::size_t tolerated = touched / pool_tuning::kHoleSlack.divisor + kHaste;
    return std::min(Seconds(trust * static_cast<double>(tolerated) / pool_tuning::kFastestGrowth),
                    until_full);
  }

  /// Takes the time between two observations, and returns how much of it the process ran. A poll
  /// that comes far too late means that it was stopped, or that the thread failed to start.
  [[nodiscard]] Seconds discount_stop(Seconds elapsed) noexcept {
    if (elapsed <= pool_tuning::kMostPollsSkipped * PoolClock::kSlice) return elapsed;
    idle_that_needs_poll_ = pool_tuning::kIdleWorthWatching;
    return is_on_ ? PoolClock::kSlice : elapsed;
  }

  void end() noexcept {
    is_on_ = false;
    idle_that_needs_poll_ = pool_tuning::kIdleWorthWatching;
  }

 private:
  static constexpr std::size_t kHaste = pool_tuning::kIdleWorthHaste;

  const PoolClock& clock_;
  const Retention& retention_;
  bool is_on_ = false;
  std::size_t idle_that_needs_poll_ = pool_tuning::kIdleWorthWatching;
  std::optional<Seconds> calm_since_;  // the start of a run of quick polls that saw no pressure
};

}  // namespace tenure::detail
