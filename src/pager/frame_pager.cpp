// The part of FramePager that concerns it as a whole: its start, its budget, and its end.

#include "pager/frame_pager.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "device/machine.hpp"
#include "pager/frame_pager_guard.hpp"
#include "pager/policy/tuning.hpp"

namespace tenure::detail {
namespace {

/// Each frame with memory is a mapping of its own, and may split a blank one in two.
std::size_t most_frames_for(std::size_t bytes) {
  return std::max(std::min(bytes / kFrameBytes, max_mappings() / 2), frame_tuning::kLeastFrames);
}

std::size_t piece_bytes_for(std::size_t bytes) {
  const std::size_t frames = bytes / kFrameBytes / frame_tuning::kLeastPiecesInACap;
  return std::clamp<std::size_t>(frames, 1, frame_tuning::kMostFramesInAPiece) * kFrameBytes;
}

bool* make_flag_that_forks_clear() {
  void* const page =
      mmap(nullptr, sizeof(bool), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  madvise(page, sizeof(bool), MADV_WIPEONFORK);
  return new (page) bool(true);
}

}  // namespace

FramePager::FramePager(FrameBudget& budget, FileStore& store, std::size_t most_bytes)
    // Spare buffers and pinned frames can pass the budget for a while.
    : store_(store, 2 * most_frames_for(most_bytes) + 256),
      residency_(store_, forecast_, budget, lock_, most_frames_for(most_bytes)),
      piece_bytes_(piece_bytes_for(most_bytes)),
      is_same_process_(make_flag_that_forks_clear()) {}

FramePager::~FramePager() {
  withdraw();
  munmap(is_same_process_, sizeof(bool));
}

/// A child of a bare system call has none of our threads, and its file is its parent's.
void FramePager::lock() noexcept {
  const bool is_new_child = !*is_same_process_;
  if (is_new_child) lock_.reset();
  lock_.lock();
  if (!is_new_child) return;
  *is_same_process_ = true;
  store_.forget_transfers();
  withdraw_locked();
}

bool FramePager::start(std::span<const Extent> blocks, std::span<const Mapping> mappings) noexcept {
  const Guard guard(*this);
  residency_.resume();
  was_crowded_lately_ = true;
  is_active_ = true;  // first, because threads fault as soon as a frame is closed
  return is_active_ = adopt_locked(blocks, mappings);
}

void FramePager::withdraw() noexcept {
  const Guard guard(*this);
  withdraw_locked();
}

void FramePager::withdraw_locked() noexcept {
  if (!is_active_) return;
  residency_.halt();
  store_.end_transfers();
  store_.for_each_own_frame([&](PagedFrame& frame) { give_away(frame); });
  while (store_.spare_count() != 0) store_.release_spare();
  is_active_ = false;
}

FrameUse FramePager::follow_budget(std::size_t most_waits) noexcept {
  const Guard guard(*this);
  residency_.measure();
  residency_.shed(most_waits);
  if (residency_.is_halted()) withdraw_locked();
  return residency_.use();
}

void FramePager::tend(Seconds now) noexcept {
  const Guard guard(*this);
  if (std::exchange(was_crowded_lately_, false) || !residency_.has_ample_room()) crowded_at_ = now;
  if (now - crowded_at_ > frame_tuning::kCalmBeforeWithdrawing) return withdraw_locked();

  const auto unused = [&] { return store_.spare_count() + store_.idle_count(); };
  least_unused_ = std::min(least_unused_, unused());
  if (now - trimmed_at_ < frame_tuning::kLately) return;
  for (const std::size_t kept = unused() - least_unused_; unused() > kept;) {
    store_.spare_count() != 0 ? store_.release_spare() : store_.recycle_idle();
  }
  trimmed_at_ = now;
  least_unused_ = unused();
}

PagerStats FramePager::stats() noexcept {
  const Guard guard(*this);
  stats_.use = residency_.use();
  stats_.read_bytes = store_.queue().read_bytes();
  stats_.written_bytes = store_.queue().written_bytes();
  return stats_;
}

}  // namespace tenure::detail
