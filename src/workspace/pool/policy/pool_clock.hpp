#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>

#include "trace/remembered_cycles.hpp"
#include "workspace/pool/policy/tuning.hpp"

namespace tenure::detail {

/// A pool's sense of time: what counts as recent, and whether the process rests.
class PoolClock {
 public:
  /// The window is remembered in slices of this length, so no poll needs to come later.
  static constexpr Seconds kSlice = pool_tuning::kWindow / kRememberedCycles;

  PoolClock(bool is_private_ram, std::optional<Seconds> keep_warm) noexcept
      : is_private_ram_(is_private_ram), keep_warm_(keep_warm) {}

  void note_request() noexcept { has_request_ = true; }

  void end_cycle() noexcept {
    // One cycle makes no loop, however long it was.
    if (++cycles_ > 1) last_cycle_length_ = now_ - cycle_start_;
    cycle_start_ = now_;
  }

  /// The process rests while it makes no request and hardly computes. Returns how long it has done
  /// so, also if that has just ended.
  Seconds advance(Seconds elapsed, Seconds cpu_time) noexcept {
    now_ += elapsed;
    const Seconds rested = rest_ += std::max(elapsed - cpu_time, Seconds(0));
    cpu_in_rest_ += cpu_time;
    const bool was_active = std::exchange(has_request_, false);
    if (was_active) last_request_ = now_;
    if (was_active || cpu_in_rest_ > kSlice + pool_tuning::kMostCpuAtRest * rest_)
      rest_ = cpu_in_rest_ = {};
    follow_sleep(elapsed, !was_active && cpu_time <= pool_tuning::kMostCpuAtRest * elapsed);
    return rested;
  }

  /// For a pool that has no workspace left.
  void keep_nothing() noexcept { keep_warm_ = Seconds(0); }

  /// Whether the user has chosen the window, so that nothing is learnt.
  [[nodiscard]] bool is_fixed() const noexcept { return keep_warm_.has_value(); }
  /// Whether idle pages go as soon as they are freed, or else when a poll finds them due.
  [[nodiscard]] bool releases_at_once() const noexcept { return keep_warm_ == Seconds(0); }
  /// Whether time releases anything, so that it is worth observing.
  [[nodiscard]] bool is_running() const noexcept {
    return is_private_ram_ && !releases_at_once() && !std::isinf(longest_rest().count());
  }

  /// As of the last observation. It leaves out the time in which the process was stopped.
  [[nodiscard]] Seconds now() const noexcept { return now_; }
  [[nodiscard]] bool has_cycles() const noexcept { return cycles_ != 0; }
  [[nodiscard]] Seconds since_last_request() const noexcept { return now_ - last_request_; }

  [[nodiscard]] Seconds window() const noexcept {
    return keep_warm_.value_or(
        std::clamp(2 * last_cycle_length_, pool_tuning::kWindow, pool_tuning::kLongestWindow));
  }
  [[nodiscard]] bool is_recent(std::optional<Seconds> time) const noexcept {
    return time && now_ - *time <= window();
  }

  [[nodiscard]] Seconds rest() const noexcept { return rest_; }
  [[nodiscard]] bool is_resting() const noexcept { return !has_request_ && rest_ > longest_rest(); }
  /// Whether in this rest it has slept for longer than it had been awake, or for a whole window.
  [[nodiscard]] bool is_mostly_asleep() const noexcept { return is_mostly_asleep_; }

 private:
  /// A sleep of less than a slice may be a wait for a core, so it counts as time awake afterwards.
  void follow_sleep(Seconds elapsed, bool has_slept) noexcept {
    if (!has_slept && sleep_ > kSlice) woke_at_ = now_;
    sleep_ = has_slept ? sleep_ + elapsed : Seconds();
    const Seconds awake = std::min(now_ - sleep_ - woke_at_, pool_tuning::kWindow);
    is_mostly_asleep_ = rest_ != Seconds() && (is_mostly_asleep_ || sleep_ > awake);
  }

  [[nodiscard]] Seconds longest_rest() const noexcept {
    return keep_warm_.value_or(pool_tuning::kWindow);
  }

  bool is_private_ram_;
  std::optional<Seconds> keep_warm_;
  Seconds now_{};
  std::size_t cycles_ = 0;
  Seconds cycle_start_{};
  Seconds last_cycle_length_{};
  Seconds rest_{};
  Seconds cpu_in_rest_{};
  Seconds sleep_{};
  Seconds woke_at_{};
  bool is_mostly_asleep_ = false;
  bool has_request_ = false;  // since the last observation
  Seconds last_request_ = -Seconds::max();
};

}  // namespace tenure::detail
