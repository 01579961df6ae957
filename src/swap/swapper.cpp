// The part of Swapper that concerns it as a whole: its start, its limit, and forks.

#include "swap/swapper.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "device/machine.hpp"
#include "swap/give_up.hpp"
#include "swap/swapper_guard.hpp"

namespace tenure::detail {
namespace {

/// Each frame with memory is a mapping of its own, and may split a blank one in two.
std::size_t most_frames_for(std::size_t bytes) {
  return std::max(std::min(bytes / kFrameBytes, max_mappings() / 2), Residency::kLeastFrames);
}

bool* make_flag_that_forks_clear() {
  void* const page =
      mmap(nullptr, sizeof(bool), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  madvise(page, sizeof(bool), MADV_WIPEONFORK);
  return new (page) bool(true);
}

}  // namespace

Swapper::Swapper(SwapLimit& limit, const std::filesystem::path& directory, std::size_t most_bytes)
    : limit_(limit),
      // Spare buffers and pinned frames can pass the budget for a while.
      store_(directory, 2 * most_frames_for(most_bytes) + 256),
      residency_(store_, forecast_, limit, lock_, most_frames_for(most_bytes)),
      // Larger pieces mean fewer faults, but more is read for one touch.
      piece_bytes_(std::clamp<std::size_t>(most_bytes / kFrameBytes / 128, 1, 4) * kFrameBytes),
      is_same_process_(make_flag_that_forks_clear()) {}

Swapper::~Swapper() {
  store_.end_transfers();
  for (const Extent region : regions_) {
    store_.for_each_frame(region, [&](SwapFrame& frame) { store_.give_away(frame); });
    munmap(pointer_to(region.address), region.bytes);
  }
  munmap(is_same_process_, sizeof(bool));
}

void Swapper::lock() noexcept {
  if (!*is_same_process_) {
    give_up(
        "tenure: cannot page in for a child that was made behind libc's back, by a bare system "
        "call; run the program without --memory");
  }
  lock_.lock();
}

SwapUse Swapper::follow_limit() noexcept {
  const Guard guard(*this);
  residency_.measure();
  residency_.shed();
  if (residency_.is_halted()) open_everything();
  return residency_.use();
}

void Swapper::stop_paging() noexcept {
  const Guard guard(*this);
  residency_.halt();
  open_everything();
}

/// Other threads may come here too while one waits for the disk, and none may return early.
void Swapper::open_everything() noexcept {
  if (has_stopped_) return;
  store_.for_each_live_frame([&](SwapFrame& frame) {
    if (frame.place == SwapFrame::Place::Nowhere && frame.contents != SwapFrame::Contents::Saved)
      return store_.open_in_place(frame);
    bring_in(frame, Access::Write);
  });
  has_stopped_ = true;
}

int Swapper::make_scratch_file() noexcept {
  const Guard guard(*this);
  return store_.file().make_scratch_file();
}

void Swapper::tend(Seconds now) noexcept {
  constexpr Seconds kKeepWarm{1};
  constexpr Seconds kCalmBeforeResting{10};
  const Guard guard(*this);
  if (std::exchange(was_crowded_lately_, false) || !residency_.has_ample_room()) crowded_at_ = now;
  is_crowded_ = now - crowded_at_ < kCalmBeforeResting;

  const auto unused = [&] { return store_.spare_count() + store_.idle_count(); };
  least_unused_ = std::min(least_unused_, unused());
  if (now - trimmed_at_ >= kKeepWarm) {
    for (const std::size_t kept = unused() - least_unused_; unused() > kept;) {
      store_.spare_count() != 0 ? store_.release_spare() : store_.recycle_idle();
    }
    trimmed_at_ = now;
    least_unused_ = unused();
  }
  if (!is_crowded_) store_.file().release_some_space();
}

SwapStats Swapper::stats() noexcept {
  const Guard guard(*this);
  stats_.use = residency_.use();
  stats_.peak_live_bytes = residency_.peak_live_count() * kFrameBytes;
  stats_.read_bytes = store_.queue().read_bytes();
  stats_.written_bytes = store_.queue().written_bytes();
  return stats_;
}

void Swapper::prepare_fork(bool saves_all) noexcept {
  const InsideTenure inside;
  lock();
  if (saves_all && is_crowded_ && !residency_.is_halted()) residency_.write_everything();
  if (residency_.is_halted()) open_everything();
  store_.prepare_fork();
}

void Swapper::resume_parent() noexcept {
  const InsideTenure inside;
  store_.file().resume_parent();
  lock_.unlock();
}

void Swapper::start_child() noexcept {
  const InsideTenure inside;
  *is_same_process_ = true;
  store_.start_child();
  lock_.unlock();
}

}  // namespace tenure::detail
