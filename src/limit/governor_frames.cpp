// The part of Governor that gives frames, and sets their budget.

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>

#include "base/clock.hpp"
#include "limit/command_words.hpp"
#include "limit/governor.hpp"
#include "os/process_files.hpp"
#include "pager/policy/tuning.hpp"
#include "remap/tuning.hpp"

namespace tenure::detail {

void Governor::follow_frames(std::size_t read_bytes, MemoryStatus& memory, Seconds now) noexcept {
  // Frames give way before anything has to be frozen for the rest.
  frame_line_ = threshold(memory) - Cushion::slack_under(memory.ceiling);
  if (!has_frames()) {
    const bool is_earned =
        read_bytes != 0 &&
        repeat_meter_.is_earned(read_bytes, limit_tuning::kDearRoom.of(memory.ceiling));
    if (is_earned || std::exchange(resumes_frames_, false)) start_frames();
    if (!is_earned || !has_frames()) return;
    cushion_.forget_growth();
    // All that is outside the loop's blocks is likely to be cold.
    return clock_.skip(freeze_tuning::kOldAge);
  }
  bool is_safe = !meter_.status().is_traced;
  searches_.run_if_due([&] { is_safe &= process_.may_have_frames(/*is_thorough=*/true); });
  if (!is_safe) return pager_->withdraw();
  pager_->start_threads();
  const FrameUse use = pager_->follow_budget(frame_tuning::kMostWaitsInAPoll);
  if (use.disk_error != 0) notices_.note_failing_disk(store_->directory(), use.disk_error);
  pager_->tend(now);
  if (memory.used > frame_line_) memory = meter_.measure(now);
  if (pager_stats_.written_bytes != 0) note_paging();
  adoptions_.run_if_due([&] { adopt_mapped_frames(); });
}

void Governor::start_frames() noexcept try {
  const std::lock_guard guard(remap_lock_);
  if (has_given_up_ || meter_.status().is_traced || !process_.may_have_frames(/*is_thorough=*/true))
    return;
  if (!pager_) {
    pager_ =
        std::make_unique<FramePager>(static_cast<FrameBudget&>(*this), *store_, limit_.bytes());
    shown_pager_ = pager_.get();
  }
  process_.offer_blocks([&](std::span<const Extent> blocks) {
    if (!remap_guard_->list_mappings()) return;
    {
      const std::lock_guard store_guard(store_->mutex());
      store_->review(remap_guard_->mappings());
    }
    (void)pager_->start(blocks, remap_guard_->mappings());
  });
  // This can take long, and the program may grow unasked until its frames are closed.
  pager_->start_threads();
} catch (const std::exception& error) {
  notices_.note_obstacle(in_words_of_command(error).data());
}

/// Weights that were loaded by mapping their file are like any other block once they have changed.
/// It also finds what else has got memory, so that it can age.
void Governor::adopt_mapped_frames() noexcept {
  const std::lock_guard guard(remap_lock_);
  pager_->take_back_from_kernel();
  bool is_listed = false;
  const auto take = [&](Extent frame) {
    is_listed = is_listed || remap_guard_->list_mappings();
    if (is_listed && freezer_->has_replaced_file(frame))
      (void)pager_->adopt({&frame, 1}, remap_guard_->mappings());
  };
  process_.offer_mapped_frames(std::ref(take));
  if (remap_guard_->list_mappings())
    process_.with_rules_locked([&] { freezer_->survey(clock_.now()); });
}

/// Among processes that all want more, none keeps more than their mean.
std::ptrdiff_t Governor::spare_bytes(const FrameUse& /*use*/) noexcept {
  const MemoryStatus memory =
      limit_.estimate(process_files.status.read(), read_clock(CLOCK_MONOTONIC));
  const auto spare = static_cast<std::ptrdiff_t>(frame_line_ - memory.used);
  const std::size_t mean =
      (memory.others.hungry_pageable_bytes + memory.pageable + std::max<std::ptrdiff_t>(spare, 0)) /
      (memory.others.hungry_count + 1);
  return std::min(spare, static_cast<std::ptrdiff_t>(mean - memory.pageable));
}

bool Governor::may_page() noexcept {
  return !has_given_up_ && process_.may_have_frames(/*is_thorough=*/false);
}

}  // namespace tenure::detail
