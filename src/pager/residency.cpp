#include "pager/residency.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace tenure::detail {
namespace {

constexpr auto kSignedFrameBytes = static_cast<std::ptrdiff_t>(kFrameBytes);

/// After so many in a row, the disk counts as failing.
constexpr unsigned kMostFailedWrites = 4;
constexpr std::size_t kNoBudget = kMaxBytes / kFrameBytes;

std::ptrdiff_t frames_for(std::ptrdiff_t bytes) noexcept {
  return (bytes + kSignedFrameBytes - 1) / kSignedFrameBytes;
}

}  // namespace

Residency::Residency(FrameStore& store, const Forecast& forecast, FrameBudget& limit,
                     RankedMutex& lock, std::size_t most_frames)
    : store_(store), forecast_(forecast), limit_(limit), lock_(lock), most_frames_(most_frames) {
  wanted_.reserve(8 * frame_tuning::kMostLookahead);
  victims_.reserve(most_frames);
}

FrameUse Residency::use() const noexcept {
  return {.held_bytes = store_.held_count() * kFrameBytes,
          .pinned_bytes = store_.pinned_count() * kFrameBytes,
          .live_bytes = live_count_ * kFrameBytes,
          .disk_error = failed_writes_ >= kMostFailedWrites ? store_.write_error() : 0};
}

void Residency::halt() noexcept {
  is_halted_ = true;
  budget_ = kNoBudget;
}

void Residency::resume() noexcept {
  is_halted_ = false;
  failed_writes_ = 0;
  measure();
}

bool Residency::may_page() noexcept {
  const bool has_closed_more =
      std::exchange(closings_checked_, store_.closing_count()) != store_.closing_count();
  if (!is_halted_ && has_closed_more && !limit_.may_page()) halt();
  return !is_halted_;
}

void Residency::measure() noexcept {
  store_.review_pins();
  const FrameUse now = use();
  if (is_halted_ || (now.disk_error != 0 && read_clock(CLOCK_MONOTONIC) < next_try_of_disk_)) {
    budget_ = kNoBudget;
    return;
  }
  const std::ptrdiff_t bytes =
      static_cast<std::ptrdiff_t>(now.held_bytes) + limit_.spare_bytes(now);
  const auto allowed = static_cast<std::size_t>(std::max<std::ptrdiff_t>(bytes, 0)) / kFrameBytes;
  budget_ =
      std::max(std::min(allowed, most_frames_), frame_tuning::kLeastFrames + store_.pinned_count());
}

void Residency::shed(std::size_t most_waits) noexcept {
  store_.reap();
  while (store_.held_count() > budget_) {
    if (store_.spare_count() != 0) {
      store_.release_spare();
    } else if (store_.idle_count() != 0) {
      store_.recycle_idle();
    } else if (!reclaim_without_waiting()) {
      if (most_waits-- == 0) return;
      wait_for_room();
      measure();
    }
  }
}

void Residency::plan_if_due() noexcept {
  if (forecast_.now() - planned_at_ >
      1 + store_.closed_frames().size() / frame_tuning::kFramesForEachSkippedEvent)
    plan();
}

void Residency::plan() noexcept {
  planned_at_ = forecast_.now();
  store_.reap();
  const std::ptrdiff_t shortage = survey_future() - unused_count();
  const std::span<const Victim> victims =
      rank_victims(static_cast<std::size_t>(std::max<std::ptrdiff_t>(shortage, 0)), true);
  if (store_.write_error() == 0) write_dirty(victims);

  const auto is_clean_victim = [](const Victim& victim) { return is_clean(*victim.frame); };
  std::ptrdiff_t at_hand =
      unused_count() + std::count_if(victims.begin(), victims.end(), is_clean_victim);
  auto victim = victims.begin();
  for (const Wanted& wanted : wanted_) {
    if (at_hand-- <= wanted.fresh_before || !store_.can_transfer()) break;
    // New blocks may be able to use idle frames where they are.
    if (unused_count() <= 0 ||
        (store_.spare_count() == 0 && unused_count() <= wanted.fresh_before)) {
      victim = std::find_if(victim, victims.end(), is_clean_victim);
      if (victim != victims.end()) store_.drop(*victim++->frame);
    }
    if (!find_memory()) break;
    store_.supply(*wanted.frame);
    wanted.frame->last_use = forecast_.now();
  }
}

/// A transfer is started as late as the disk allows, because a frame that comes early takes the
/// place of one that must then be read too.
std::ptrdiff_t Residency::survey_future() noexcept {
  constexpr std::size_t kMostSteps = 256;
  ++plan_count_;
  wanted_.clear();
  const auto most = static_cast<std::ptrdiff_t>(lookahead());
  if (forecast_.cursor() == 0) return most / 2;

  Needs needs;
  double time_left = 0;  // in transfers
  std::ptrdiff_t due_frames = 0;
  std::ptrdiff_t due_reads = 0;
  std::size_t steps = 0;
  forecast_.look_ahead([&](const Forecast::Step& step) {
    time_left += std::min(step.delay / store_.transfer_time(), frame_tuning::kLongestGap);
    const auto can_wait = static_cast<std::ptrdiff_t>(time_left);
    add_needs_of(step, needs);
    const std::ptrdiff_t fresh = frames_for(needs.fresh_bytes);
    needs.due_fresh = std::max(needs.due_fresh, fresh - can_wait);
    due_reads = std::max(due_reads, std::ssize(wanted_) - can_wait);
    due_frames = std::max(due_frames, fresh + std::ssize(wanted_) - can_wait);
    return std::max(due_frames, due_reads) + needs.fetched < most && ++steps < kMostSteps;
  });
  wanted_.resize(static_cast<std::size_t>(due_reads));
  return due_frames;
}

void Residency::add_needs_of(const Forecast::Step& step, Needs& needs) noexcept {
  needs.fresh_bytes += step.unborn_bytes;
  if (step.piece == nullptr) return;
  if (step.dies) {
    return for_each_piece(*step.piece, [&](const Piece& piece) {
      const PagedFrame& frame = *store_.find(piece.memory.address + piece.memory.bytes / 2);
      if (frame.place == PagedFrame::Place::Nowhere && frame.planned_in != plan_count_) return;
      needs.fresh_bytes -= static_cast<std::ptrdiff_t>(piece.memory.bytes);
    });
  }
  store_.for_each_frame(step.piece->memory, [&](PagedFrame& frame) {
    if (std::exchange(frame.planned_in, plan_count_) == plan_count_) return;
    const bool is_nowhere = frame.place == PagedFrame::Place::Nowhere;
    if (frame.contents != PagedFrame::Contents::Saved) {
      const bool is_fresh = is_nowhere || frame.contents == PagedFrame::Contents::None;
      needs.fresh_bytes += is_fresh ? kSignedFrameBytes : 0;
    } else if (frame.place == PagedFrame::Place::Staged || frame.transfer != nullptr) {
      ++needs.fetched;
    } else if (is_nowhere && frame.access == Access::None && frame.failed_reads == 0 &&
               wanted_.size() < wanted_.capacity()) {
      wanted_.push_back({&frame, needs.due_fresh});
    }
  });
}

std::size_t Residency::lookahead() const noexcept {
  return std::min(budget_ / frame_tuning::kSmallDivisor, frame_tuning::kMostLookahead);
}

/// The frames that could be had without taking any from a block.
std::ptrdiff_t Residency::unused_count() const noexcept {
  return static_cast<std::ptrdiff_t>(budget_ + store_.spare_count() + store_.idle_count()) -
         static_cast<std::ptrdiff_t>(store_.held_count());
}

std::span<const Residency::Victim> Residency::rank_victims(std::size_t count,
                                                           bool spares_planned) noexcept {
  victims_.clear();
  if (count == 0 || !may_page()) return {};
  store_.closed_frames().for_each([&](PagedFrame& frame) {
    if (spares_planned && frame.planned_in == plan_count_) return;
    if (victims_.size() == victims_.capacity()) return;
    // A thread that is waiting for a frame has pinned it.
    if (FrameGate::find(frame.address)->is_pinned()) return;
    const bool needs_write =
        frame.contents == PagedFrame::Contents::Dirty && frame.transfer == nullptr;
    victims_.push_back({&frame, static_cast<double>(distance_to_use(frame)) /
                                    (needs_write ? frame_tuning::kCostOfDirtyFrame : 1)});
  });
  const auto end = victims_.begin() + static_cast<std::ptrdiff_t>(std::min(count, victims_.size()));
  std::partial_sort(victims_.begin(), end, victims_.end(),
                    [](const Victim& one, const Victim& other) { return one.merit > other.merit; });
  return {victims_.begin(), end};
}

/// Where the forecast is silent, a frame is taken to stay unused for as long as it has been.
Position Residency::distance_to_use(PagedFrame& frame) const noexcept {
  if (frame.foreseen_in != forecast_.generation() + 1 ||
      (frame.next_use != 0 && !forecast_.is_awaited(frame.next_use))) {
    frame.foreseen_in = forecast_.generation() + 1;
    frame.next_use = 0;
    frame.for_each_piece([&](const Piece& piece) {
      const Position next = forecast_.next_use(piece);
      if (next != 0 && (frame.next_use == 0 || next < frame.next_use)) frame.next_use = next;
    });
  }
  if (frame.next_use == 0) return forecast_.now() - frame.last_use;
  return frame.next_use - std::min(frame.next_use, forecast_.cursor());
}

bool Residency::is_clean(const PagedFrame& frame) noexcept {
  return frame.transfer == nullptr && frame.contents != PagedFrame::Contents::Dirty;
}

void Residency::write_dirty(std::span<const Victim> victims) noexcept {
  for (const Victim& victim : victims) {
    PagedFrame& frame = *victim.frame;
    if (frame.transfer != nullptr || is_clean(frame)) continue;
    if (!store_.can_transfer()) return;
    // A foreign frame is copied, and may have had far fewer pages than its copy.
    if (frame.place == PagedFrame::Place::Foreign && store_.spare_count() == 0) {
      measure();
      if (store_.held_count() > budget_ && store_.transfer_count() != 0) return;
    }
    store_.start_write(frame);
    if (frame.transfer == nullptr && !is_clean(frame)) return;
  }
}

bool Residency::try_supply(PagedFrame& frame) noexcept {
  if (frame.contents == PagedFrame::Contents::Saved && !store_.can_transfer()) return false;
  while (!find_memory()) {
    if (!reclaim_without_waiting() && !is_halted_) return false;
  }
  store_.supply(frame);
  frame.last_use = forecast_.now();
  return true;
}

bool Residency::find_memory() noexcept {
  for (;;) {
    if (store_.spare_count() != 0 && store_.held_count() <= budget_) return true;
    if (store_.spare_count() + store_.idle_count() == 0) {
      if (store_.held_count() < budget_) measure();
      if (store_.held_count() >= budget_) return false;
      return store_.make_spare(), true;
    }
    store_.spare_count() != 0 ? store_.release_spare() : store_.recycle_idle();
  }
}

bool Residency::reclaim_without_waiting() noexcept {
  store_.reap();
  if (store_.spare_count() != 0) return true;
  for (const Victim& victim : rank_victims(std::max(frame_tuning::kFewFrames, lookahead()), true)) {
    if (!is_clean(*victim.frame)) continue;
    store_.drop(*victim.frame);
    return true;
  }
  return false;
}

void Residency::wait_for_room() noexcept {
  const auto excess = static_cast<std::size_t>(std::max<std::ptrdiff_t>(-unused_count(), 0));
  std::span<const Victim> victims = rank_victims(frame_tuning::kFewFrames + excess, true);
  if (is_halted_) return wait_for_a_write();
  if (victims.empty() && store_.transfer_count() == 0) {
    if (close_oldest()) return;
    victims = rank_victims(1, /*spares_planned=*/false);
    if (victims.empty()) {  // all that is left is pinned, or has just been touched
      measure();
      budget_ = std::max(budget_, store_.held_count() + 1);
      return store_.make_spare();
    }
    if (is_clean(*victims[0].frame)) return store_.drop(*victims[0].frame);
  }
  write_dirty(victims);
  wait_for_a_write();
}

bool Residency::close_oldest() noexcept {
  store_.review_pins();
  while (store_.open_frames().size() > frame_tuning::kLeastFrames / 2) {
    PagedFrame& frame = *store_.open_frames().front();
    frame.planned_in = 0;
    if (store_.close(frame)) return true;
  }
  return false;
}

/// While the disk fails, the program gets all the memory that it asks for. The disk is tried again
/// now and then, because a full one recovers when a file is deleted.
void Residency::wait_for_a_write() noexcept {
  if (FrameTransfer* const transfer = store_.oldest_transfer()) store_.wait_for(*transfer, lock_);
  const int error = store_.write_error();
  failed_writes_ = error != 0 ? std::min(failed_writes_ + 1, kMostFailedWrites) : 0;
  if (failed_writes_ < kMostFailedWrites) return;
  next_try_of_disk_ = read_clock(CLOCK_MONOTONIC) + frame_tuning::kLately;
  budget_ = kNoBudget;
}

}  // namespace tenure::detail
