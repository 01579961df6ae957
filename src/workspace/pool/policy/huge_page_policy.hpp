#pragma once

#include <algorithm>
#include <cstddef>

#include "workspace/pool/pages.hpp"
#include "workspace/pool/policy/pool_clock.hpp"

namespace tenure::detail {

/// How much of a frame of small pages has been used again.
struct FrameReuse {
  Pages pages;
  bool has_failed = false;  ///< to become huge, mostly because it was hardly touched

  friend bool operator==(FrameReuse, FrameReuse) = default;
};

/// Decides which frames get huge pages.
class HugePagePolicy {
 public:
  HugePagePolicy(const PoolClock& clock, HugePages setting) noexcept
      : clock_(clock), setting_(setting) {}

  /// Whether the cold frames that a block covers whole are to be huge from their first touch.
  [[nodiscard]] bool starts_huge(bool request_wants_it) const noexcept {
    return setting_ == HugePages::Always || (request_wants_it && setting_ == HugePages::OnRequest);
  }

  /// Whether a loop that grows may have one more huge frame before it is seen to be used again.
  [[nodiscard]] bool may_bet(std::size_t huge_frames, std::size_t open_bets) const noexcept {
    return clock_.has_cycles() && huge_frames != 0 &&
           open_bets <= huge_frames / pool_tuning::kHugeFramesForEachBet;
  }

  /// Counts the reuse of some pages of a frame, and returns whether it has earned a huge page.
  /// Without a marked loop, nothing says that the program will run for long enough to repay many.
  [[nodiscard]] bool is_earned(FrameReuse& reuse, Pages pages,
                               bool is_from_earlier_cycle) const noexcept {
    constexpr Pages kPrice = Pages::in(pool_tuning::kReusesForHuge * kFrameBytes);
    if (setting_ == HugePages::Never) return false;
    if (is_from_earlier_cycle && !reuse.has_failed) return true;
    reuse.pages = std::min(reuse.pages + pages, kPrice);
    return reuse.pages == kPrice &&
           (clock_.has_cycles() || !clock_.is_running() || clock_.now() >= next_at_);
  }

  /// A frame that had earned a huge page has been given one.
  void note_made_huge() noexcept {
    constexpr Seconds kPace = pool_tuning::kTimeForEachHuge;
    next_at_ =
        std::max(next_at_, clock_.now() - (pool_tuning::kMostHugeAtOnce - 1) * kPace) + kPace;
  }

 private:
  const PoolClock& clock_;
  HugePages setting_;
  Seconds next_at_ = -Seconds::max();
};

}  // namespace tenure::detail
