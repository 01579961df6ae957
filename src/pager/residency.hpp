#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "pager/frame_budget.hpp"
#include "pager/frame_store.hpp"
#include "pager/policy/forecast.hpp"
#include "pager/policy/tuning.hpp"

namespace tenure::detail {

/// Decides which frames have memory: it keeps the budget, reads ahead what the forecast will need,
/// and gives up what it will need last. Without a forecast, what was used least recently goes.
///
/// A clean frame can give up its memory at once, so that is left to the last moment. A dirty one is
/// written in good time, and is clean from then on. Call everything with the lock that it was
/// given, which the calls that wait let go of meanwhile.
class Residency {
 public:
  Residency(FrameStore& store, const Forecast& forecast, FrameBudget& limit, RankedMutex& lock,
            std::size_t most_frames);

  /// In frames.
  [[nodiscard]] std::size_t budget() const noexcept { return budget_; }
  [[nodiscard]] FrameUse use() const noexcept;
  /// Whether all the frames that blocks lie on could have memory, with some to spare.
  [[nodiscard]] bool has_ample_room() const noexcept {
    return live_count_ + budget_ / frame_tuning::kSmallDivisor <= budget_;
  }
  void count_live(std::ptrdiff_t frames) noexcept { live_count_ += frames; }

  /// Until it is resumed, no frame is given up, and the budget has no bound.
  void halt() noexcept;
  void resume() noexcept;
  [[nodiscard]] bool is_halted() const noexcept { return is_halted_; }

  /// Asks the limit for a new budget.
  void measure() noexcept;
  /// Returns once it holds no more than that, or would have to wait more often for the disk.
  void shed(std::size_t most_waits) noexcept;

  /// A frame that is marked with this is given up last.
  [[nodiscard]] std::uint32_t plan_count() const noexcept { return plan_count_; }
  /// Starts the transfers that the forecast calls for.
  void plan() noexcept;
  /// The same, unless the last plan is recent.
  void plan_if_due() noexcept;

  /// Gives memory to a frame that is nowhere, and starts reading it if it is saved. Returns false
  /// if that would have to wait.
  bool try_supply(PagedFrame& frame) noexcept;
  /// Waits a while for `try_supply` to have a chance.
  void wait_for_room() noexcept;

 private:
  struct Wanted {
    PagedFrame* frame;
    std::ptrdiff_t fresh_before;  ///< the most frames that new blocks take before it is touched
  };
  struct Victim {
    PagedFrame* frame;
    double merit;  ///< for how long it would stay away, for what that costs
  };
  /// Of the steps of the future that have been looked at so far.
  struct Needs {
    std::ptrdiff_t fresh_bytes = 0;  ///< that new blocks take, less what is freed
    std::ptrdiff_t due_fresh = 0;    ///< the frames for those that should be at hand by now
    std::ptrdiff_t fetched = 0;      ///< the frames that have been read for them already
  };

  /// Fills `wanted_` with the frames that should be on their way by now. Returns how many more
  /// frames should be at hand, for those and for new blocks.
  std::ptrdiff_t survey_future() noexcept;
  void add_needs_of(const Forecast::Step& step, Needs& needs) noexcept;
  [[nodiscard]] std::size_t lookahead() const noexcept;
  [[nodiscard]] std::ptrdiff_t unused_count() const noexcept;

  /// The closed frames that are best given up, in that order.
  std::span<const Victim> rank_victims(std::size_t count, bool spares_planned) noexcept;
  [[nodiscard]] Position distance_to_use(PagedFrame& frame) const noexcept;
  [[nodiscard]] static bool is_clean(const PagedFrame& frame) noexcept;
  void write_dirty(std::span<const Victim> victims) noexcept;
  /// Returns whether a transfer that has ended, or a clean victim, has freed some memory.
  bool reclaim_without_waiting() noexcept;
  /// Returns whether the budget allows supplying a frame now, and has a spare buffer for it.
  bool find_memory() noexcept;
  [[nodiscard]] bool may_page() noexcept;
  bool close_oldest() noexcept;
  void wait_for_a_write() noexcept;

  FrameStore& store_;
  const Forecast& forecast_;
  FrameBudget& limit_;
  RankedMutex& lock_;
  const std::size_t most_frames_;

  std::size_t budget_ = 0;
  std::size_t live_count_ = 0;
  std::uint32_t plan_count_ = 1;
  Position planned_at_ = 0;
  OwnVector<Wanted> wanted_;
  OwnVector<Victim> victims_;
  unsigned failed_writes_ = 0;  // in a row
  Seconds next_try_of_disk_{};
  std::size_t closings_checked_ = 0;
  bool is_halted_ = false;
};

}  // namespace tenure::detail
