#include "workspace/pool/residency_policy.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/align.hpp"
#include "workspace/pool/page_bits.hpp"

namespace tenure::detail {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20;

/// glibc recycles freed blocks below this size, and gives larger ones fresh pages every time.
constexpr std::size_t kMostThatMallocRecycles = 32 * kMebibyte;

/// How long demand is remembered, and how long a rest may last, unless more has been learnt.
constexpr Seconds kUsualPatience{1};

constexpr std::size_t kIdleWorthWatching = kMebibyte;
/// Enough idle memory that growth elsewhere, on top of it, would raise the process's peak.
constexpr std::size_t kIdleWorthHaste = 10 * kMebibyte;
constexpr Seconds kSlowestPoll = kUsualPatience / kRememberedCycles;
/// No running process is polled this much later than the last time.
constexpr Seconds kSignOfAStop = 8 * kSlowestPoll;

std::size_t minus(std::size_t bytes, std::size_t taken) noexcept {
  return bytes - std::min(bytes, taken);
}

std::size_t not_negative(std::ptrdiff_t bytes) noexcept {
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(bytes, 0));
}

std::ptrdiff_t with_sign(std::size_t bytes) noexcept { return static_cast<std::ptrdiff_t>(bytes); }

/// How soon the rest of the process could grow by so many bytes. Each poll takes a core from a team
/// of threads that then all wait, so a loop that has long grown nowhere else is trusted to start no
/// faster than small objects can be made.
Seconds time_to_grow(std::size_t bytes, Seconds calm) noexcept {
  constexpr double kMostBytesPerSecond = 5e9;
  constexpr double kMostTrust = 8;
  const double trust = std::clamp(2 * calm / kUsualPatience, 1.0, kMostTrust);
  return std::min(Seconds(trust * static_cast<double>(bytes) / kMostBytesPerSecond), kSlowestPoll);
}

}  // namespace

ResidencyPolicy::ResidencyPolicy(const Options& options) noexcept
    : memory_(options.memory),
      budget_(options.budget_bytes != 0 ? options.budget_bytes : SIZE_MAX),
      keep_warm_(options.keep_warm),
      idle_that_needs_poll_(kIdleWorthWatching) {}

void ResidencyPolicy::note_request(const Holdings& now, std::size_t cold_bytes) noexcept {
  unobserved_.merge(Demand::of(now));
  by_cycle_.add(Demand::of(now));
  has_request_ = true;
  if (latest_sparse_) latest_sparse_->note_busy(now.busy);
  if (cold_bytes != 0) backoff_.note_commit(cold_bytes, now.busy, now_);
}

void ResidencyPolicy::note_free(const Holdings& now) noexcept {
  unobserved_.trough = std::min(unobserved_.trough, now.busy);
  by_cycle_.add({.trough = now.busy});
}

void ResidencyPolicy::note_sparse_block(std::uintptr_t block, const Holdings& now) noexcept {
  latest_sparse_.emplace(block, now_, now.busy);
}

void ResidencyPolicy::note_density(std::size_t bytes, bool is_zeroed, double used_share,
                                   bool was_brief) noexcept {
  SizeClass& known = size_classes_[is_zeroed ? 1 : 0][std::bit_width(bytes)];
  if (used_share >= 3.0 / 4) {
    known.fill = Fill::Warm;
    known.last_filled = now_;
    return;
  }
  // Fresh pages for every block would cost a loop more in faults than they save it in memory.
  if (used_share >= 1.0 / 4 || is_recent(known.last_filled) || bytes < kMostThatMallocRecycles) {
    known.fill = Fill::AsIs;
    return;
  }
  known.brief_run.note(was_brief);
  // A zeroed block would have to clear all that it borrows.
  known.fill = known.brief_run.convinces() && !is_zeroed ? Fill::Scratch : Fill::Lazy;
}

void ResidencyPolicy::note_shrink(std::size_t bytes, const Holdings& now) noexcept {
  if (bytes == 0 || keep_warm_ || !memory_.is_private_ram || yield_bytes_ != 0) return;
  backoff_.note_release(bytes, now.busy, now_ - (is_resting() ? rest_ : window()));
}

void ResidencyPolicy::note_trim(const Holdings& now) noexcept {
  unobserved_ = Demand::of(now);
  by_time_ = patiently_ = {};
  is_polled_ = false;  // a fork trims, and ends the polling
  idle_that_needs_poll_ = kIdleWorthWatching;
}

/// Without a marked loop, nothing says that the program will run for long enough to repay huge
/// pages. Each costs up to a few milliseconds, so this pace keeps them to about 1% of its time.
void ResidencyPolicy::note_made_huge() noexcept {
  constexpr Seconds kPace{0.25};
  constexpr int kMostAtOnce = 16;
  next_huge_ = std::max(next_huge_, now_ - (kMostAtOnce - 1) * kPace) + kPace;
}

void ResidencyPolicy::end_cycle(const Holdings& now) noexcept {
  ++cycles_;
  by_cycle_.start_stretch(Demand::of(now));
  // One cycle makes no loop, however long it was.
  if (cycles_ > 1) last_cycle_length_ = now_ - cycle_start_;
  cycle_start_ = now_;
}

void ResidencyPolicy::observe(const Observation& seen, const Holdings& now) noexcept {
  const Observation last = last_seen_.value_or(seen);
  if (seen.now < last.now) return;  // another thread has brought a later one
  Seconds elapsed = seen.now - last.now;
  if (elapsed > kSignOfAStop) {
    if (is_polled_) elapsed = kSlowestPoll;
    idle_that_needs_poll_ = kIdleWorthWatching;  // the thread may have failed to start
  }
  now_ += elapsed;
  track_rest(elapsed, seen.cpu_time - last.cpu_time);
  backoff_.age(now_);

  Demand present = Demand::of(now);
  if (seen.other_bytes) {
    // The peak came at an unknown moment, so it is paired with the lesser of the two readings.
    const std::ptrdiff_t other = *seen.other_bytes;
    if (latest_sparse_) latest_sparse_->note_other(other);
    present.process = with_sign(now.busy) + other;
    unobserved_.process =
        with_sign(unobserved_.busy) + std::min(other, last.other_bytes.value_or(other));
  }
  const Seconds patient_wait = std::max(backoff_.learnt().wait, kSlowestPoll);
  by_time_.advance(elapsed / std::max(window(), kSlowestPoll), present);
  patiently_.advance(elapsed / patient_wait, present);
  by_time_.add(unobserved_.merge(present));
  patiently_.add(unobserved_);
  if (rest_ > longest_rest()) by_time_ = {};
  if (rest_ > std::max(backoff_.learnt().rest, longest_rest())) patiently_ = {};
  by_time_.add(present);
  unobserved_ = Demand::of(now);

  yield_bytes_ = pressure(seen, now);
  last_seen_ = seen;
}

/// The process rests while it makes no request and hardly computes.
void ResidencyPolicy::track_rest(Seconds elapsed, Seconds cpu_time) noexcept {
  rest_ += std::max(elapsed - cpu_time, Seconds(0));
  cpu_in_rest_ += cpu_time;
  if (rest_ > kUsualPatience) backoff_.note_rest(rest_);
  const bool was_active = std::exchange(has_request_, false);
  if (was_active) last_request_ = now_;
  if (was_active || cpu_in_rest_ > kSlowestPoll + rest_ / 4) rest_ = cpu_in_rest_ = {};
}

/// By how much the allowance must fall short of the usual one.
std::size_t ResidencyPolicy::pressure(const Observation& seen, const Holdings& now) const noexcept {
  const Demand demand = Demand(by_time_.total()).merge(patiently_.total());
  std::size_t yield = 0;
  if (seen.other_bytes) {
    const std::ptrdiff_t other_at_peak = demand.process - with_sign(demand.busy);
    const std::size_t touched = std::min(demand.busy, not_negative(demand.process));
    yield = minus(not_negative(*seen.other_bytes - other_at_peak), touched / 64 + 4 * kMebibyte);
    if (yield != 0 && last_seen_ && last_seen_->other_bytes) {
      yield += 2 * not_negative(*seen.other_bytes - *last_seen_->other_bytes);  // to stay ahead
    }
  }
  if (seen.shortage_bytes == 0) return yield;
  const std::size_t most = minus(now.resident, seen.shortage_bytes);
  return std::max(yield, minus(allowance_for(demand_by_time()).for_frames, most));
}

Seconds ResidencyPolicy::window() const noexcept {
  return keep_warm_.value_or(
      std::clamp(2 * last_cycle_length_, kUsualPatience, RefaultBackoff::kLongest));
}

Seconds ResidencyPolicy::longest_rest() const noexcept {
  return keep_warm_.value_or(kUsualPatience);
}

bool ResidencyPolicy::is_resting() const noexcept {
  return !has_request_ && rest_ > longest_rest();
}

bool ResidencyPolicy::uses_clock() const noexcept {
  return memory_.is_private_ram && !releases_at_once() &&
         !(keep_warm_ && std::isinf(keep_warm_->count()));
}

/// As much of an earlier demand as regret has shown to be worth keeping.
std::size_t ResidencyPolicy::regretted_bytes() const noexcept {
  const std::size_t rise = backoff_.learnt().rise;
  const std::size_t peak = patiently_.total().busy;
  return rise != 0 ? std::min(peak, std::min(by_time_.total().trough, peak) + rise) : 0;
}

Demand ResidencyPolicy::demand_by_time() const noexcept {
  Demand demand = Demand(by_time_.total()).merge(unobserved_);
  if (regretted_bytes() <= demand.busy) return demand;
  demand.merge(patiently_.total()).busy = regretted_bytes();
  return demand;
}

Allowance ResidencyPolicy::allowance() const noexcept {
  const bool is_patient = regretted_bytes() > by_time_.total().busy;
  return is_resting() && !is_patient ? Allowance() : allowance_with(0);
}

Allowance ResidencyPolicy::allowance_with(std::size_t busy_bytes) const noexcept {
  if (releases_at_once()) return {};
  Demand demand = demand_by_time().merge({.busy = busy_bytes});
  Allowance allowed = allowance_for(demand);
  allowed = {minus(allowed.for_frames, yield_bytes_), minus(allowed.for_holes, yield_bytes_)};
  const auto lower_to = [&](Allowance other) {
    allowed = {std::min(allowed.for_frames, other.for_frames),
               std::min(allowed.for_holes, other.for_holes)};
  };
  lower_to({budget_, budget_});
  if (keep_warm_ || memory_.remap_stalls_device) return allowed;

  // Marked cycles can show sooner than the clock that a peak has passed.
  const Demand& cycles = by_cycle_.total();
  demand.busy = std::max({cycles.busy, busy_bytes, regretted_bytes()});
  if (cycles.busy >= regretted_bytes()) demand.pinned = cycles.pinned;
  lower_to(allowance_for(demand));
  return allowed;
}

Allowance ResidencyPolicy::allowance_for(const Demand& demand) const noexcept {
  // Slack spares moves to the blocks that come and go, so blocks that stay, or that were never
  // touched, earn none.
  const std::size_t touched =
      demand.process > 0 ? std::min(demand.busy, not_negative(demand.process)) : demand.busy;
  const std::size_t swing = minus(demand.busy, demand.trough);
  const auto with_slack = [&](std::size_t share, std::size_t bytes) {
    return demand.busy + std::min(touched / share, swing) + bytes;
  };
  const std::size_t usual = memory_.remap_stalls_device
                                ? device_allowance(demand.busy)
                                : with_slack(plan_span_ ? 50 : 25, 4 * kMebibyte);
  const std::size_t for_holes =
      memory_.release_bytes < kFrameBytes ? with_slack(16, 8 * kMebibyte) : SIZE_MAX;
  const std::size_t planned = std::min(plan_span_.value_or(0), most_for_a_plan(demand.busy));
  // Frames that the loop pins at its peak would only fault back in.
  const std::size_t for_frames = std::max({usual, std::min(demand.pinned, for_holes), planned});
  return {for_frames, std::max(for_frames, for_holes)};
}

/// On a GPU, unmapping stalls the device. Idle frames are therefore kept until a trim, and a loop
/// that keeps moving them is allowed more.
std::size_t ResidencyPolicy::device_allowance(std::size_t floor) const noexcept {
  if (keep_warm_ || keeps_pages_in_place_) return kMaxBytes;
  constexpr std::size_t kCyclesOfThrift = 64;
  const std::size_t slack = floor / 64 + learnt_slack_;
  return floor + (cycles_with_moves_ < kCyclesOfThrift ? std::min(slack, floor / 11) : slack) +
         4 * kMebibyte;
}

/// Slack fades, so that a rare cycle of moves, such as an evaluation, does not add up.
void ResidencyPolicy::note_warm_moves(std::size_t bytes) noexcept {
  if (bytes == 0) {
    learnt_slack_ -= learnt_slack_ / 64;
    return;
  }
  ++cycles_with_moves_;
  const std::size_t floor = by_cycle_.total().busy;
  learnt_slack_ = std::min(learnt_slack_ + std::min(bytes, floor / 64), floor);
}

bool ResidencyPolicy::ends_unmarked_cycle(std::size_t bytes) noexcept {
  unmarked_bytes_ += bytes;
  if (unmarked_bytes_ < 2 * by_cycle_.total().busy) return false;
  unmarked_bytes_ = 0;
  return true;
}

/// A chunk that is partly busy wastes its rest, so chunks grow with the workspace.
std::size_t ResidencyPolicy::chunk_bytes(std::size_t busy_bytes) noexcept {
  return std::clamp(std::bit_floor(busy_bytes / 64), kFrameBytes, kLargestChunk);
}

bool ResidencyPolicy::needs_poll(const Holdings& now) noexcept {
  if (now.idle() < idle_that_needs_poll_ || !uses_clock()) return false;
  idle_that_needs_poll_ = now.idle() < kIdleWorthHaste ? kIdleWorthHaste : SIZE_MAX;
  return true;
}

std::optional<Seconds> ResidencyPolicy::next_poll(const Holdings& now, bool can_release) noexcept {
  // A loop has nothing to release at its peak, and should not start a thread in each step.
  is_polled_ = can_release || now_ - last_request_ < kUsualPatience;
  const std::optional<Seconds> was_calm_since = std::exchange(calm_since_, std::nullopt);
  if (!is_polled_) {
    idle_that_needs_poll_ = now.idle() + kIdleWorthWatching;
    return std::nullopt;
  }
  const Demand& demand = by_time_.total();
  if (rest_ > kUsualPatience) return kSlowestPoll;  // a process that sleeps does not grow
  if (minus(now.resident, demand.trough) < kIdleWorthHaste) {
    idle_that_needs_poll_ = kIdleWorthHaste;
    return kSlowestPoll;
  }
  idle_that_needs_poll_ = SIZE_MAX;
  calm_since_ = yield_bytes_ == 0 ? was_calm_since.value_or(now_) : now_;
  const std::size_t touched = std::min(now.resident, not_negative(demand.process));
  return time_to_grow(touched / 16 + kIdleWorthHaste, now_ - *calm_since_);
}

Fill ResidencyPolicy::fill_for(std::size_t bytes, bool is_zeroed) const noexcept {
  if (!memory_.is_private_ram || bytes < kFrameBytes) return Fill::Warm;
  return size_classes_[is_zeroed ? 1 : 0][std::bit_width(bytes)].fill;
}

bool ResidencyPolicy::is_brief(std::uintptr_t block) const noexcept {
  return latest_sparse_ && latest_sparse_->block() == block && is_recent(latest_sparse_->start()) &&
         latest_sparse_->growth() < kIdleWorthHaste;
}

bool ResidencyPolicy::is_recent(std::optional<Seconds> time) const noexcept {
  return time && now_ - *time <= window();
}

bool ResidencyPolicy::is_worth_moving(Pages resident_pages) noexcept {
  return resident_pages >= Pages::in(kFrameBytes / 2);
}

bool ResidencyPolicy::is_full_enough_for_huge(double used_share) noexcept {
  return used_share >= 7.0 / 8;
}

bool ResidencyPolicy::starts_huge(bool request_wants_it) const noexcept {
  return memory_.huge_pages == HugePages::Always ||
         (request_wants_it && memory_.huge_pages == HugePages::OnRequest);
}

bool ResidencyPolicy::may_bet_on_huge(std::size_t huge_frames,
                                      std::size_t open_bets) const noexcept {
  return cycles_ != 0 && huge_frames != 0 && open_bets <= huge_frames / 4;
}

bool ResidencyPolicy::earns_huge(FrameReuse& reuse, Pages pages, bool is_from_earlier_cycle,
                                 const Holdings& now) const noexcept {
  if (memory_.huge_pages == HugePages::Never) return false;
  if (is_from_earlier_cycle && reuse.failures == 0) return true;
  // The first touch of a huge page can cost as much as eight rounds of small faults. Reuse saves
  // those only where malloc would have given the pages back, and otherwise counts for far less.
  constexpr std::size_t kFullWeight = 16;
  constexpr std::size_t kPrice = 8 * kFullWeight * kPagesPerFrame.count;
  const std::size_t price = kPrice << reuse.failures;
  const std::size_t earned =
      pages.count * (now.idle() >= kMostThatMallocRecycles ? kFullWeight : 1);
  reuse.credit = static_cast<std::uint32_t>(std::min(reuse.credit + earned, price));
  return reuse.credit == price && (cycles_ != 0 || !uses_clock() || now_ >= next_huge_);
}

std::size_t ResidencyPolicy::budget_spent(const Holdings& now, bool is_last_resort) const noexcept {
  return is_last_resort ? now.busy : std::min(now.pinned, now.busy + budget_ / 16);
}

std::size_t ResidencyPolicy::tight_span(std::size_t floor) const noexcept {
  return memory_.remap_stalls_device ? device_allowance(std::max(floor, unobserved_.busy))
                                     : floor + floor / 50 + 4 * kMebibyte;
}

std::size_t ResidencyPolicy::most_for_a_plan(std::size_t floor) noexcept {
  return floor + floor / 20 + 6 * kMebibyte;
}

bool ResidencyPolicy::is_fragmented(std::size_t floor) const noexcept {
  // In a file, small blocks keep whole frames busy. That is above the floor, but it is no hole.
  const std::size_t needed = std::max(floor, by_cycle_.last().busy);
  return by_cycle_.last().pinned > needed + needed / 25 + 6 * kMebibyte;
}

}  // namespace tenure::detail
