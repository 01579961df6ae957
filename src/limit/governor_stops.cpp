// The part of Governor that works while the program's threads are stopped.

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <new>
#include <utility>

#include "base/clock.hpp"
#include "limit/governor.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::detail {

bool Governor::make_guard() noexcept try {
  if (!remap_guard_) remap_guard_ = std::make_unique<RemapGuard>(process_);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

ThreadStop::Outcome Governor::stop_for(const std::function<void()>& work) noexcept {
  ThreadStop::Outcome outcome = ThreadStop::Outcome::Failed;
  const auto stop = [&] {
    if (!store_) return (void)(outcome = remap_guard_->stop_threads(work));
    const std::lock_guard guard(store_->mutex());
    outcome = freezer_->stop_threads(work);
  };
  if (limit_.ledger().begin_replacing()) process_.with_rules_locked(std::ref(stop));
  limit_.ledger().end_replacing();
  return outcome;
}

bool Governor::thaw(Extent pages, const std::function<void()>& pin) noexcept {
  const bool can_thaw = may_be_frozen(pages) && (!has_store_files() || open_store());
  const std::lock_guard guard(remap_lock_);
  bool is_thawed = false;
  const auto work = [&] { is_thawed = remap_guard_->thaw(pages); };
  if (can_thaw && make_guard()) stop_for(std::ref(work));
  pin();
  return is_thawed;
}

const char* Governor::run_in_stop(const std::function<void(const RemapGuard&)>& work) noexcept {
  constexpr const char* kReachedUnseen =
      "the kernel or a device reaches its memory unseen, as with io_uring or `mlockall`";
  const std::lock_guard guard(remap_lock_);
  if (has_given_up_) return kReachedUnseen;
  if (has_frames() || is_finished_ || !make_guard()) return kPassingObstacle;
  bool is_clear = false;
  const auto look_and_work = [&] {
    is_clear = process_.find_obstacle() == nullptr;
    if (is_clear) work(*remap_guard_);
  };
  const ThreadStop::Outcome outcome = stop_for(std::ref(look_and_work));
  if (outcome == ThreadStop::Outcome::Forbidden) return "it may not pause its threads with ptrace";
  if (outcome == ThreadStop::Outcome::Failed) return kPassingObstacle;
  return is_clear ? nullptr : kReachedUnseen;
}

void Governor::run_errand(Errand errand, Seconds now) noexcept {
  const std::lock_guard guard(remap_lock_);
  if (has_given_up_ || is_finished_) return;
  const char* obstacle = nullptr;
  const auto look = [&] { obstacle = process_.find_obstacle(); };
  const Seconds started_at = read_clock(CLOCK_MONOTONIC);
  std::optional<Seconds> worked_until;
  Seconds delay = lateness_;
  const auto work = [&] {
    delay += read_clock(CLOCK_MONOTONIC) - now;
    look();
    if (obstacle != nullptr) return;
    if (errand == Errand::Rehearse) freezer_->rehearse(clock_.now());
    // The job has grown while it waited for this stop, and may not last until another.
    if (errand != Errand::MakeRoom) {
      cushion_.note_delay(delay, now);
      const MemoryStatus memory = meter_.measure(read_clock(CLOCK_MONOTONIC));
      if (must_give(memory, threshold(memory))) errand = Errand::MakeRoom;
    }
    if (errand == Errand::MakeRoom) page_out_to_make_room(started_at);
    if (errand == Errand::Age) page_out_old_frames(started_at);
    if (errand == Errand::Collect) collect_dead_places(/*is_forced=*/true);
    worked_until = read_clock(CLOCK_MONOTONIC);
  };
  // A program that cannot be paged is spared the stop.
  if (!is_way_clear_) process_.with_rules_locked(std::ref(look));
  const ThreadStop::Outcome outcome =
      obstacle == nullptr ? stop_for(std::ref(work)) : ThreadStop::Outcome::Failed;
  // The cause may be a new obstacle, such as a `chroot`.
  if (outcome == ThreadStop::Outcome::Forbidden) process_.with_rules_locked(std::ref(look));
  const Seconds ended_at = read_clock(CLOCK_MONOTONIC);
  // The threads that go on can keep this one from its core.
  if (worked_until) cushion_.note_delay(delay + (ended_at - *worked_until), now);
  const Seconds length = worked_until.value_or(ended_at) - started_at;
  has_stopped_ = true;
  is_way_clear_ = obstacle == nullptr;
  if (errand == Errand::Rehearse) return;
  stopped_ = stopped_.load() + length;
  longest_stop_ = std::max(longest_stop_.load(), length);
  for (const std::uintptr_t stack : remap_guard_->last_stop().stacks()) process_.note_stack(stack);
  stored_bytes_ = store_->stored_bytes();
  limit_.ledger().report_stored(stored_bytes_);
  written_bytes_ = freezer_->written_bytes() + pager_stats_.written_bytes;
  if (freezer_->written_bytes() != 0) note_paging();

  lacks_guard_ = outcome == ThreadStop::Outcome::Forbidden && obstacle == nullptr;
  if (lacks_guard_) {
    notices_.say_guard_is_missing(meter_.status().is_traced);
    meter_.note_immovable(true);
    next_try_ = now + limit_tuning::kLately;
  }
  if (obstacle != nullptr) notices_.note_obstacle(obstacle);
  if (obstacle != nullptr || (errand == Errand::Age && freezer_->write_error() != 0))
    note_stuck(now);
}

/// It ends after the usual time, or after twice as long if it has not restored the cushion. It
/// never ends while the job is so full that the program must not run.
void Governor::page_out_to_make_room(Seconds started_at) noexcept {
  Seconds now = started_at;
  MemoryStatus memory = meter_.measure(now);
  meter_.recount_inherited();
  meter_.recount_files(*freezer_, memory.others.count != 0);
  // The kernel keeps a copy of each page that it has read, also of one that has been changed since.
  if (!limit_.is_kept_by_kernel() && read_since_sweep_ > limit_tuning::kStep.of(memory.ceiling)) {
    store_->drop_cache(0, 0);
    read_since_sweep_ = 0;
  }
  memory = meter_.measure(now);
  if (!must_give(memory, threshold(memory))) return;
  collect_dead_places(/*is_forced=*/false);

  const bool was_passed = memory.used > memory.ceiling;
  const std::size_t goal = threshold(memory) - Cushion::step_under(memory.ceiling);
  bool is_surveyed = freezer_->survey(clock_.now());
  const std::size_t data_before = freezer_->unmapped_data_bytes();
  std::size_t freed_bytes = 0;
  // What the helper itself uses comes straight back, so only the kernel's count shows progress.
  std::size_t pageable_at_survey = memory.pageable;
  bool has_collected = false;
  for (; must_give(memory, goal); memory = meter_.measure(now = read_clock(CLOCK_MONOTONIC))) {
    const bool is_long = now - started_at > 2 * limit_tuning::kLongestUsualStop;
    const std::size_t safe = is_long ? Cushion::mark_under(memory.ceiling) : threshold(memory);
    if (now - started_at > limit_tuning::kLongestUsualStop && memory.used <= safe) break;
    if (const std::optional<std::size_t> freed = freezer_->page_out_next(clock_.now())) {
      freed_bytes += *freed;
      if (*freed != 0 || freezer_->write_error() == 0) continue;
      if (std::exchange(has_collected, true) || !remap_guard_->list_mappings()) {
        notices_.note_failing_disk(store_->directory(), freezer_->write_error());
        note_stuck(now);
        break;
      }
      store_->review(remap_guard_->mappings());
      collect_dead_places(/*is_forced=*/true);
    } else if (!is_surveyed || memory.pageable + kFrameBytes <= pageable_at_survey) {
      if (!remap_guard_->list_mappings()) break;
      if (is_surveyed) pageable_at_survey = memory.pageable;
      is_surveyed = freezer_->survey(clock_.now());
    } else {
      meter_.note_immovable(true);
      time_between_tries_ = std::clamp(2 * time_between_tries_, limit_tuning::kLongestPoll,
                                       limit_tuning::kLongestTimeBetweenTries);
      next_try_ = now + time_between_tries_;
      break;
    }
  }
  // Files could turn over so fast that all else would seem old.
  const std::size_t data_bytes = freezer_->unmapped_data_bytes() - data_before;
  limit_.ledger().add_traffic({.freed_bytes = freed_bytes - data_bytes}, now);
  // Rows that are picked at random come back faster than they can be unmapped.
  vain_stops_ = was_passed && 2 * data_bytes > freed_bytes ? vain_stops_ + 1 : 0;
  if (vain_stops_ == limit_tuning::kMostVainStops) freezer_->leave_data_to_kernel();

  // With nothing left of its own to give, it can still keep from growing while the others do.
  while (memory.used > Cushion::mark_under(memory.ceiling) &&
         memory.others.most_pageable_bytes > memory.pageable && has_grown_ &&
         now - started_at < limit_tuning::kLongestUsualStop) {
    usleep(1000);
    memory = meter_.measure(now = read_clock(CLOCK_MONOTONIC));
  }
}

/// Memory that the kernel or the pager reads back does not push this out, so it has to age.
void Governor::page_out_old_frames(Seconds started_at) noexcept {
  do {
    (void)freezer_->page_out_next(clock_.now());
  } while (freezer_->queue().has_aged(clock_.now()) && freezer_->write_error() == 0 &&
           read_clock(CLOCK_MONOTONIC) - started_at < limit_tuning::kLongestUsualStop);
  if (remap_guard_->list_mappings()) freezer_->survey(clock_.now());
}

/// A dead place is likely to be used again, which is quicker than making a new one.
void Governor::collect_dead_places(bool is_forced) noexcept {
  constexpr std::size_t kMostBytesAtOnce = std::size_t{256} << 20;
  if (is_forced || store_->dead_bytes() > std::max(stored_bytes_ / 2, limit_.bytes()))
    store_->collect(kMostBytesAtOnce);
  if (is_forced && store_->dead_bytes() != 0) next_collection_ = {};
}

}  // namespace tenure::detail
