#pragma once

#include <cstddef>
#include <optional>

#include "base/align.hpp"
#include "workspace/common/observation.hpp"
#include "workspace/pool/holdings.hpp"
#include "workspace/pool/policy/demand_history.hpp"
#include "workspace/pool/policy/device_slack.hpp"
#include "workspace/pool/policy/pool_clock.hpp"
#include "workspace/pool/policy/refault_backoff.hpp"

namespace tenure::detail {

/// The most resident bytes at which idle pages of each kind are still kept.
struct Allowance {
  std::size_t for_frames = 0;
  /// Higher, because releasing a hole breaks up a huge page, and gives nothing to move.
  std::size_t for_holes = 0;

  [[nodiscard]] Allowance less(std::size_t bytes) const noexcept {
    return {detail::less(for_frames, bytes), detail::less(for_holes, bytes)};
  }
};

/// Decides how much a pool keeps: the peak of a window and some slack. The window grows after
/// refaults, and pressure is subtracted.
class Retention {
 public:
  /// A budget of 0 is none.
  Retention(const PoolClock& clock, const MemoryTraits& memory, std::size_t budget_bytes) noexcept
      : clock_(clock), memory_(memory), budget_(budget_bytes != 0 ? budget_bytes : SIZE_MAX) {}

  // What happens. The first four are as in ResidencyPolicy, and follow the clock's own.

  void note_request(const Holdings& now, std::size_t cold_bytes) noexcept;
  void note_trim(const Holdings& now) noexcept;
  void end_cycle(const Holdings& now) noexcept { by_cycle_.start_stretch(Demand::of(now)); }
  void observe(const Observation& seen, Seconds elapsed, Seconds rested,
               const Holdings& now) noexcept;

  void note_free(const Holdings& now) noexcept;
  /// Idle pages above the allowance were released, although no request needed their room.
  void note_shrink(std::size_t bytes, const Holdings& now) noexcept;
  /// While the loop follows a plan: the bytes that it spans, or 0 until that is known.
  void note_plan(std::optional<std::size_t> span_bytes) noexcept { plan_span_ = span_bytes; }
  [[nodiscard]] DeviceSlack& device_slack() noexcept { return device_slack_; }

  // What to do.

  [[nodiscard]] Allowance allowance() const noexcept;
  /// The same while a request is served that brings the busy bytes to this many.
  [[nodiscard]] Allowance allowance_with(std::size_t busy_bytes) const noexcept;

  [[nodiscard]] std::size_t budget() const noexcept { return budget_; }
  /// How much of the budget is spent. Some holes count too until the last resort, because paging
  /// out one more block is cheaper than faulting them in again on every cycle.
  [[nodiscard]] std::size_t budget_spent(const Holdings& now, bool is_last_resort) const noexcept;

  /// The most that a cycle may span before it is worth planning, given its floor.
  [[nodiscard]] std::size_t tight_span(std::size_t floor) const noexcept;
  /// Whether holes took the last cycle well past its floor and its busy pages.
  [[nodiscard]] bool is_fragmented(std::size_t floor) const noexcept;

  [[nodiscard]] const Demand& demand_of_window() const noexcept { return by_time_.total(); }
  [[nodiscard]] std::size_t peak_of_cycles() const noexcept { return by_cycle_.total().busy; }
  [[nodiscard]] bool is_under_pressure() const noexcept { return yield_bytes_ != 0; }

 private:
  [[nodiscard]] std::size_t refaulted_bytes() const noexcept;
  [[nodiscard]] Demand demand_by_time() const noexcept;
  [[nodiscard]] Allowance allowance_for(const Demand& demand) const noexcept;
  [[nodiscard]] std::size_t device_allowance(std::size_t need) const noexcept;
  [[nodiscard]] std::size_t pressure(const Observation& seen, const Holdings& now) const noexcept;

  const PoolClock& clock_;
  MemoryTraits memory_;
  std::size_t budget_;

  Demand unobserved_;         // since the last observation or, without a clock, the last trim
  DemandHistory by_cycle_;    // the remembered cycles
  DemandHistory by_time_;     // the window
  DemandHistory by_backoff_;  // the longer time that refaults have taught
  RefaultBackoff backoff_;
  DeviceSlack device_slack_;
  std::optional<std::size_t> plan_span_;
  std::optional<std::ptrdiff_t> last_other_bytes_;
  std::optional<std::ptrdiff_t> last_sibling_bytes_;
  std::size_t taken_by_siblings_ = 0;  // in this rest, whatever they have released
  std::size_t yield_bytes_ = 0;
};

}  // namespace tenure::detail
