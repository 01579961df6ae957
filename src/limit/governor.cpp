// The part of Governor that watches the process, and decides when to act.

#include "limit/governor.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <exception>
#include <mutex>
#include <new>
#include <utility>

#include "base/align.hpp"
#include "base/clock.hpp"
#include "limit/command_words.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::detail {
namespace {

/// That so many threads could keep busy.
double cores_for(std::size_t threads) noexcept {
  cpu_set_t cores{};
  const int usable =
      sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
  return static_cast<double>(std::clamp<std::size_t>(threads, 1, usable));
}

}  // namespace

Governor::Governor(MemoryLimit& limit, GovernedProcess& process,
                   const std::filesystem::path& directory, bool is_quiet) noexcept
    : limit_(limit), process_(process), directory_(directory), notices_(limit, is_quiet) {}

void Governor::prepare() noexcept {
  meter_.open_files();
  const Seconds now = read_clock(CLOCK_MONOTONIC);
  last_used_ = meter_.measure(now).used;
  busy_at_ = now;
  do_promises_fit_ = false;
  cushion_.restart(last_used_, now);
  poll_due_at_.reset();
  is_way_clear_ = false;
  if (is_store_open_) process_.prepare_for_pressure();
}

Seconds Governor::poll() noexcept {
  const Seconds now = read_clock(CLOCK_MONOTONIC);
  lateness_ = std::max(now - poll_due_at_.value_or(now), Seconds());
  const std::size_t read_bytes = follow_traffic(now);
  MemoryStatus memory = meter_.measure(now);
  const std::size_t anonymous = meter_.status().anonymous_bytes;
  has_grown_ = anonymous > std::exchange(anonymous_at_poll_, anonymous);
  cushion_.note_delay(lateness_, now);
  follow_growth(memory, now);
  clock_.observe(limit_.ledger().traffic(), memory.ceiling);
  last_used_ = memory.used;
  has_ample_room_ = memory.used < limit_tuning::kMostRoom.of(memory.ceiling) && !has_paged_;

  if (next_try_ && now > *next_try_) {
    next_try_.reset();
    meter_.note_immovable(false);
    is_stuck_ = false;
    memory = meter_.measure(now);
  }
  if (has_given_up_ || (!has_ample_room_ && !is_stuck_ && !open_store())) note_stuck(now);
  if (!has_ample_room_ && !is_stuck_) {
    follow_frames(read_bytes, memory, now);
    if (must_give(memory, threshold(memory))) {
      make_room(memory, now);
    } else {
      look_after_store(memory, now);
    }
  }
  if (const std::lock_guard guard(remap_lock_); !is_finished_) {
    judge(memory, now);
    if (has_paged_) notices_.show_rate(now);
  }
  most_promised_bytes_ = do_promises_fit_
                             ? less(Cushion::mark_under(memory.ceiling) - unpromised_bytes_,
                                    memory.others.unfilled_bytes)
                             : SIZE_MAX;
  const Seconds interval = time_to_next_poll(memory, now);
  poll_due_at_ = read_clock(CLOCK_MONOTONIC) + interval;
  return interval;
}

/// Only growth that nothing bounds needs a cushion. Frames ask before they grow, and the blocks of
/// the pool cannot outgrow their sizes. The other processes may fill theirs at the same time.
void Governor::follow_growth(const MemoryStatus& memory, Seconds now) noexcept {
  const std::size_t own_promises = process_.promised_bytes();
  const std::size_t filled = meter_.status().anonymous_bytes + meter_.status().shared_bytes;
  limit_.ledger().report_unfilled(has_paged_ ? 0 : less(own_promises, filled));
  const std::size_t promised = own_promises + memory.others.unfilled_bytes;
  const bool has_promised_more =
      promised > std::exchange(promised_bytes_, promised) + Cushion::slack_under(memory.ceiling);
  unpromised_bytes_ = std::clamp(unpromised_bytes_, less(memory.used, own_promises), memory.used);
  const bool do_promises_fit =
      !has_paged_ && unpromised_bytes_ + promised <= Cushion::mark_under(memory.ceiling);
  if (std::exchange(do_promises_fit_, do_promises_fit) != do_promises_fit)
    cushion_.restart(unbounded_bytes(memory), now);
  // If the frames have just changed, there is no telling what else has.
  if (!has_frames() || pager_->stats().use.held_bytes == pager_stats_.use.held_bytes)
    cushion_.observe(unbounded_bytes(memory), now);
  // A neighbour cannot be stopped, and a process at rest loses little by making room beforehand.
  if (is_at_rest(now) && !has_ample_room_)
    neighbour_counts_.run_if_due([&] { has_neighbours_ = limit_.has_neighbours(); },
                                 limit_tuning::kTimesCostOfRareChore);
  cushion_.expect_neighbour(is_at_rest(now) && has_neighbours_);
  if (expects_burst_.exchange(false) || (has_promised_more && !do_promises_fit && !has_frames()))
    cushion_.expect_burst();
  const std::size_t threads =
      has_paged_ ? remap_guard_->last_stop().busy_threads() : meter_.status().threads - 1;
  cushion_.note_threads_per_core(static_cast<double>(threads) / cores_for(threads));
  // The memory that paging has just freed is the quickest to fill again.
  const bool may_refill = has_paged_ && !has_frames() && has_grown_;
  brake_.follow(
      cushion_.is_outrun(memory.ceiling, may_refill ? limit_tuning::kFastestGrowthOfACore : 0),
      now);
}

std::size_t Governor::unbounded_bytes(const MemoryStatus& memory) const noexcept {
  if (do_promises_fit_) return unpromised_bytes_;
  return memory.used - std::min(memory.used, pager_stats_.use.held_bytes);
}

bool Governor::needs_store_for(std::size_t bytes) const noexcept {
  return last_used_ + bytes > limit_tuning::kMostRoom.of(limit_.bytes()) && !is_store_open_ &&
         !has_failed_to_open_;
}

void Governor::note_mapping(std::size_t bytes) noexcept {
  if (last_used_ + bytes > limit_.bytes()) expects_burst_ = true;
}

/// The cushion has been counting on the promises, and so may be far too small.
void Governor::note_promise() noexcept {
  constexpr int kMostMilliseconds = limit_tuning::kLongestPoll / std::chrono::milliseconds(1);
  if (most_promised_bytes_ == SIZE_MAX) return;
  const int errno_before = errno;
  for (int waited = 0; process_.promised_bytes() > most_promised_bytes_; ++waited) {
    if (waited == kMostMilliseconds) most_promised_bytes_ = SIZE_MAX;
    const timespec pause{.tv_nsec = 1'000'000};
    syscall(SYS_nanosleep, &pause, nullptr);  // which is no point of cancellation
  }
  errno = errno_before;
}

bool Governor::open_store() noexcept try {
  if (is_store_open_) return true;
  const std::lock_guard guard(remap_lock_);
  if (is_store_open_) return true;
  auto store = std::make_unique<FileStore>(directory_, limit_);
  if (!make_guard()) throw std::bad_alloc();
  auto freezer = std::make_unique<Freezer>(*store, *remap_guard_, !limit_.is_kept_by_kernel());
  if (!add_store_file(store->id())) throw std::runtime_error("it is forked too deeply to be paged");
  process_.prepare_for_pressure();
  read_around_.emplace(store->read_around_bytes());
  store_ = std::move(store);
  freezer_ = std::move(freezer);
  return is_store_open_ = true;
} catch (const std::bad_alloc&) {
  notices_.note_obstacle("it has no addresses left to page with; raise `ulimit -v`");
  has_failed_to_open_ = true;
  return false;
} catch (const std::exception& error) {
  notices_.note_obstacle(in_words_of_command(error).data());
  has_failed_to_open_ = true;
  return false;
}

/// Returns what has been read back. The kernel does not tell that from the program's own reading,
/// which therefore counts while pages are being missed.
std::size_t Governor::follow_traffic(Seconds now) noexcept {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  meter_.note_faults(static_cast<std::size_t>(usage.ru_minflt));
  const auto blocks = static_cast<std::size_t>(usage.ru_inblock);
  const auto misses = static_cast<std::size_t>(usage.ru_majflt);
  if (std::exchange(misses_, misses) != misses) missed_at_ = now;
  const PagerStats before = std::exchange(pager_stats_, pager_ ? pager_->stats() : PagerStats());
  // The kernel counts a read as it begins and the pager as it ends, so only new highs are news.
  const std::size_t by_kernel_in_all = less(512 * blocks, pager_stats_.read_bytes);
  const std::size_t unexplained = less(by_kernel_in_all, read_without_pager_);
  read_without_pager_ += unexplained;
  if (!is_store_open_) return 0;

  const std::size_t by_frames = pager_stats_.read_bytes - before.read_bytes;
  const bool is_missing = has_paged_ && now - missed_at_ < limit_tuning::kLately;
  const std::size_t by_kernel = is_missing ? unexplained : 0;
  read_since_sweep_ += by_kernel;
  read_bytes_ += by_frames + by_kernel;
  written_bytes_ = freezer_->written_bytes() + pager_stats_.written_bytes;
  waited_ = pager_stats_.waited;
  const std::size_t written =
      written_bytes_ - std::exchange(reported_written_bytes_, written_bytes_);
  limit_.ledger().add_traffic({.read_bytes = by_frames + by_kernel, .written_bytes = written}, now);
  if (written != 0) stored_bytes_ = store_->stored_bytes();

  if (has_paged_ && read_around_->observe(by_kernel_in_all, misses)) {
    const std::lock_guard guard(remap_lock_);
    if (remap_guard_->list_mappings()) freezer_->set_read_around(read_around_->is_on());
    if (read_around_->is_on() && !has_frames())
      read_around_->grant_allowance(freezer_->estimate_partly_read(), limit_.bytes());
  }
  return by_frames + by_kernel;
}

/// A size that cannot be kept anyway is no reason to thrash.
std::size_t Governor::threshold(const MemoryStatus& memory) const noexcept {
  const bool is_hopeless =
      !limit_.is_of_container() && memory.unpageable() > Cushion::mark_under(memory.ceiling) -
                                                             Cushion::least_under(memory.ceiling);
  return is_hopeless ? memory.unpageable() + limit_tuning::kAmplePageableBytes
                     : cushion_.threshold(memory.ceiling);
}

/// The largest processes give. Once that has not been enough, so does any that is still growing.
bool Governor::must_give(const MemoryStatus& memory, std::size_t goal) const noexcept {
  const bool is_urgent = memory.used > threshold(memory) + Cushion::slack_under(memory.ceiling);
  const bool is_among_largest =
      memory.pageable >= kFrameBytes && 2 * memory.pageable >= memory.others.most_pageable_bytes;
  return memory.used > goal && (is_among_largest || (is_urgent && has_grown_));
}

void Governor::make_room(MemoryStatus& memory, Seconds now) noexcept {
  if (now > next_review_) {
    limit_.ledger().review(now);
    next_review_ = now + limit_tuning::kLongestUsualStop;
  }
  if (!has_frames() && (!has_paged_ || memory.used < Cushion::mark_under(memory.ceiling)))
    process_.release_idle_memory();
  memory = meter_.measure(now);
  if (!must_give(memory, threshold(memory))) return;
  run_errand(Errand::MakeRoom, now);
  if (lacks_guard_ && !has_frames()) start_frames();
  const Seconds after = read_clock(CLOCK_MONOTONIC);
  memory = meter_.measure(after);
  cushion_.restart(unbounded_bytes(memory), after);
  cushion_.note_paging(memory.used, limit_.ledger().stored_bytes(), memory.ceiling);
  anonymous_at_poll_ = meter_.status().anonymous_bytes;
}

void Governor::look_after_store(const MemoryStatus& memory, Seconds now) noexcept {
  // This takes milliseconds, in which the program must not reach the threshold.
  const bool has_time =
      memory.used + limit_tuning::kCheapRoom.of(memory.ceiling) < threshold(memory);
  const std::size_t anonymous = meter_.status().anonymous_bytes;
  anonymous_at_survey_ = std::min(anonymous_at_survey_, anonymous);
  const bool is_large = anonymous > Cushion::step_under(memory.ceiling);
  // The first stop is slow, and several large processes would all grow through each other's.
  const bool is_near = memory.used + limit_tuning::kDearRoom.of(memory.ceiling) > memory.ceiling ||
                       memory.others.figures.pageable_bytes > memory.pageable / 2;
  if (!has_stopped_ && is_large && is_near) return run_errand(Errand::Rehearse, now);
  if (has_time) meter_.recount_inherited();
  if (has_time && anonymous > anonymous_at_survey_ + Cushion::least_under(memory.ceiling)) {
    const std::lock_guard guard(remap_lock_);
    if (!remap_guard_->list_mappings()) return;
    process_.with_rules_locked([&] { freezer_->survey(clock_.now()); });
    anonymous_at_survey_ = anonymous;
  }
  if (lacks_guard_) return;
  if (freezer_->queue().has_aged(clock_.now())) return run_errand(Errand::Age, now);
  if (stored_bytes_ == 0 || now < next_collection_ || has_frames()) return;
  bool has_dead_places = false;
  {
    const std::lock_guard guard(remap_lock_);
    const std::lock_guard store_guard(store_->mutex());
    if (remap_guard_->list_mappings()) store_->review(remap_guard_->mappings());
    has_dead_places = store_->dead_bytes() > limit_tuning::kCheapRoom.of(stored_bytes_);
  }
  const Seconds cost = read_clock(CLOCK_MONOTONIC) - now;
  next_collection_ =
      now + std::max(limit_tuning::kLately, limit_tuning::kTimesCostOfRareChore * cost);
  if (has_dead_places) run_errand(Errand::Collect, now);
}

void Governor::note_stuck(Seconds now) noexcept {
  is_stuck_ = true;
  meter_.note_all_stuck();
  next_try_ = now + limit_tuning::kLately;
}

void Governor::note_paging() noexcept {
  if (has_paged_.exchange(true)) return;
  dump_mapped_files_too();
  notices_.say_paging_starts(store_->directory());
}

/// A container never passes its limit, so it must be told before that.
void Governor::judge(const MemoryStatus& memory, Seconds now) noexcept {
  const std::size_t tolerated =
      limit_.is_of_container() ? Cushion::mark_under(memory.ceiling) : memory.ceiling;
  const bool is_impossible =
      memory.used > tolerated && memory.unpageable() + Cushion::least_under(memory.ceiling) >
                                     Cushion::mark_under(memory.ceiling);
  notices_.judge(is_impossible,
                 {.unpageable_bytes = memory.unpageable(),
                  .live_bytes = is_stuck_ ? 0 : memory.pageable + stored_bytes_,
                  .is_stuck = is_stuck_},
                 now);
}

/// It sleeps for as long as the job would need to reach the threshold, with every core filling huge
/// pages. Other programs in a container, and this one after a rest, take a while to get that fast.
Seconds Governor::time_to_next_poll(const MemoryStatus& memory, Seconds now) noexcept {
  const Seconds cpu_time =
      read_clock(CLOCK_PROCESS_CPUTIME_ID) - read_clock(CLOCK_THREAD_CPUTIME_ID);
  if (cpu_time - std::exchange(cpu_time_then_, cpu_time) > limit_tuning::kLeastWork) busy_at_ = now;
  const bool has_company = limit_.is_of_container() || memory.others.count != 0;
  const double cores = cores_for(has_company ? SIZE_MAX : meter_.status().threads);
  const std::size_t goal = threshold(memory);
  const auto room = static_cast<double>(goal - std::min(goal, memory.used));
  return std::clamp(
      Seconds(room / limit_tuning::kFastestGrowthOfACore / cores),
      is_stuck_ || is_at_rest(now) ? limit_tuning::kTurn : limit_tuning::kShortestPoll,
      limit_tuning::kLongestPoll);
}

PagingTotals Governor::totals() const noexcept {
  return {.read_bytes = read_bytes_,
          .written_bytes = written_bytes_,
          .stored_bytes = stored_bytes_,
          .waited = waited_.load() + stopped_.load(),
          .longest_stop = longest_stop_};
}

void Governor::note_move(Extent pages) noexcept {
  if (!store_) return;
  const std::lock_guard guard(store_->mutex());
  store_->note_move(pages);
}

/// The poll may be waiting for a lock of the thread that a handler has interrupted.
void Governor::finish() noexcept {
  constexpr int kMostMilliseconds = 2000;
  is_finished_ = true;
  std::unique_lock guard(remap_lock_, std::defer_lock);
  for (int waited = 0; waited < kMostMilliseconds && !guard.try_lock(); ++waited) usleep(1000);
  notices_.finish();
  limit_.ledger().leave();
}

void Governor::give_up(const char* reason) noexcept {
  notices_.note_obstacle(reason);
  has_given_up_ = true;
  const std::lock_guard guard(remap_lock_);
  if (pager_) pager_->withdraw();
}

/// The child then needs nothing of the pager, and the parent's frames start again at once.
void Governor::prepare_fork() noexcept {
  resumes_frames_ |= has_frames();
  if (pager_) pager_->withdraw();
  if (store_) store_->note_fork();
  meter_.note_fork(/*is_child=*/false);
}

void Governor::abandon() noexcept {
  meter_.forget_in_child();
  if (store_) store_->abandon();
  if (remap_guard_) remap_guard_->abandon();
  if (freezer_) freezer_->abandon();
}

void Governor::start_child() noexcept {
  limit_.start_child();
  meter_.note_fork(/*is_child=*/true);
}

void Governor::stop_threads() noexcept {
  most_promised_bytes_ = SIZE_MAX;
  brake_.release();
  if (pager_) pager_->stop_threads();
}

}  // namespace tenure::detail
