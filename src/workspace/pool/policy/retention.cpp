#include "workspace/pool/policy/retention.hpp"

#include <algorithm>

namespace tenure::detail {
namespace {

std::ptrdiff_t with_sign(std::size_t bytes) noexcept { return static_cast<std::ptrdiff_t>(bytes); }

}  // namespace

void Retention::note_request(const Holdings& now, std::size_t cold_bytes) noexcept {
  unobserved_.merge(Demand::of(now));
  by_cycle_.add(Demand::of(now));
  if (cold_bytes != 0) backoff_.note_commit(cold_bytes, now.busy, clock_.now());
}

void Retention::note_free(const Holdings& now) noexcept {
  unobserved_.trough = std::min(unobserved_.trough, now.busy);
  by_cycle_.add({.trough = now.busy});
}

void Retention::note_shrink(std::size_t bytes, const Holdings& now) noexcept {
  if (bytes == 0 || clock_.is_fixed() || !memory_.is_private_ram || is_under_pressure()) return;
  const Seconds unused = clock_.is_resting() ? clock_.rest() : clock_.window();
  backoff_.note_release(bytes, now.busy, clock_.now() - unused);
}

void Retention::note_trim(const Holdings& now) noexcept {
  unobserved_ = Demand::of(now);
  by_time_ = by_backoff_ = {};
}

void Retention::observe(const Observation& seen, Seconds elapsed, Seconds rested,
                        const Holdings& now) noexcept {
  if (rested > pool_tuning::kWindow) backoff_.note_rest(rested);
  backoff_.age(clock_.now());

  Demand present = Demand::of(now);
  if (seen.other_bytes) {
    // The peak came at an unknown moment, so it is paired with the lesser of the two readings.
    const std::ptrdiff_t other = *seen.other_bytes;
    present.process = with_sign(now.busy) + other;
    unobserved_.process =
        with_sign(unobserved_.busy) + std::min(other, last_other_bytes_.value_or(other));
  }
  by_time_.advance(elapsed / std::max(clock_.window(), PoolClock::kSlice), present);
  by_backoff_.advance(elapsed / std::max(backoff_.learnt().wait, PoolClock::kSlice), present);
  by_time_.add(unobserved_.merge(present));
  by_backoff_.add(unobserved_);
  if (clock_.is_resting()) by_time_ = {};
  if (clock_.is_resting() && clock_.rest() > backoff_.learnt().rest) by_backoff_ = {};
  by_time_.add(present);
  unobserved_ = Demand::of(now);
  if (clock_.rest() == Seconds()) taken_by_siblings_ = 0;
  taken_by_siblings_ += seen.growth_of_siblings(last_sibling_bytes_);
  last_sibling_bytes_ = seen.sibling_bytes;
  yield_bytes_ = pressure(seen, now);
  last_other_bytes_ = seen.other_bytes;
}

/// By how much the allowance must fall short of the usual one: by what the rest of the process has
/// gained since the peak, beyond noise, and the rest of the job while this process slept, or by
/// what the container lacks.
std::size_t Retention::pressure(const Observation& seen, const Holdings& now) const noexcept {
  const Demand demand = Demand(by_time_.total()).merge(by_backoff_.total());
  const std::ptrdiff_t harmless =
      demand.process - with_sign(demand.busy) + with_sign(pool_tuning::kTightSlack.bytes);
  const std::ptrdiff_t other = seen.other_bytes.value_or(harmless);
  // It will have grown as much again by the next observation.
  const std::ptrdiff_t ahead =
      std::max<std::ptrdiff_t>(other - last_other_bytes_.value_or(other), 0);
  auto gained = static_cast<std::size_t>(other > harmless ? other - harmless + ahead : 0);
  if (clock_.is_mostly_asleep() && !clock_.is_fixed()) gained += taken_by_siblings_;
  if (seen.shortage_bytes == 0) return gained;
  const std::size_t most = less(now.resident, seen.shortage_bytes);
  return std::max(gained, less(allowance_for(demand_by_time()).for_frames, most));
}

/// As much of an earlier demand as refaults have shown to be worth keeping.
std::size_t Retention::refaulted_bytes() const noexcept {
  const std::size_t rise = backoff_.learnt().rise;
  const std::size_t peak = by_backoff_.total().busy;
  return rise != 0 ? std::min(peak, std::min(by_time_.total().trough, peak) + rise) : 0;
}

Demand Retention::demand_by_time() const noexcept {
  Demand demand = Demand(by_time_.total()).merge(unobserved_);
  if (refaulted_bytes() <= demand.busy) return demand;
  demand.merge(by_backoff_.total()).busy = refaulted_bytes();
  return demand;
}

Allowance Retention::allowance() const noexcept {
  const bool is_backing_off = refaulted_bytes() > by_time_.total().busy;
  return clock_.is_resting() && !is_backing_off ? Allowance() : allowance_with(0);
}

Allowance Retention::allowance_with(std::size_t busy_bytes) const noexcept {
  if (clock_.releases_at_once()) return {};
  Demand demand = demand_by_time().merge({.busy = busy_bytes});
  Allowance allowed = allowance_for(demand).less(yield_bytes_);
  const auto lower_to = [&](Allowance other) {
    allowed = {std::min(allowed.for_frames, other.for_frames),
               std::min(allowed.for_holes, other.for_holes)};
  };
  lower_to({budget_, budget_});
  if (clock_.is_fixed() || memory_.remap_stalls_device) return allowed;

  // Marked cycles can show sooner than the clock that a peak has passed.
  const Demand& cycles = by_cycle_.total();
  demand.busy = std::max({cycles.busy, busy_bytes, refaulted_bytes()});
  if (cycles.busy >= refaulted_bytes()) demand.pinned = cycles.pinned;
  lower_to(allowance_for(demand));
  return allowed;
}

Allowance Retention::allowance_for(const Demand& demand) const noexcept {
  // Slack spares moves to the blocks that come and go. Blocks that stay earn none, and nor does
  // a reservation that the program has not touched.
  const std::size_t untouched =
      demand.process > 0 ? less(demand.busy, static_cast<std::size_t>(demand.process)) : 0;
  const auto with = [&](pool_tuning::Slack slack) {
    return std::min(untouched + slack.above(demand.busy - untouched),
                    demand.busy + less(demand.busy, demand.trough) + slack.bytes);
  };
  const std::size_t usual =
      memory_.remap_stalls_device
          ? device_allowance(demand.busy)
          : with(plan_span_ ? pool_tuning::kTightSlack : pool_tuning::kUsualSlack);
  const std::size_t for_holes =
      memory_.release_bytes < kFrameBytes ? with(pool_tuning::kHoleSlack) : SIZE_MAX;
  const std::size_t planned =
      std::min(plan_span_.value_or(0), pool_tuning::kPlanSlack.above(demand.busy));
  // Frames that the loop pins at its peak would only fault back in.
  const std::size_t for_frames = std::max({usual, std::min(demand.pinned, for_holes), planned});
  return {for_frames, std::max(for_frames, for_holes)};
}

std::size_t Retention::device_allowance(std::size_t need) const noexcept {
  return clock_.is_fixed() ? kMaxBytes : device_slack_.above(need);
}

std::size_t Retention::budget_spent(const Holdings& now, bool is_last_resort) const noexcept {
  return is_last_resort
             ? now.busy
             : std::min(now.pinned, now.busy + budget_ / pool_tuning::kHoleSlack.divisor);
}

std::size_t Retention::tight_span(std::size_t floor) const noexcept {
  return memory_.remap_stalls_device ? device_allowance(std::max(floor, unobserved_.busy))
                                     : pool_tuning::kTightSlack.above(floor);
}

bool Retention::is_fragmented(std::size_t floor) const noexcept {
  // In a file, small blocks keep whole frames busy. That is above the floor, but it is no hole.
  return by_cycle_.last().pinned >
         pool_tuning::kUnfragmentedSlack.above(std::max(floor, by_cycle_.last().busy));
}

}  // namespace tenure::detail
