#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <optional>

#include "share/sharer.hpp"

namespace tenure::detail {

/// When a process's blocks are looked at. A timer alone would let every worker load its own copy
/// first, so there is also a pass whenever its private memory passes the *mark*: the most that
/// sharing has lately had to leave private. A loop stays under that. It is told the time.
class ShareSchedule {
 public:
  /// Whether so much private memory calls for a pass. Any thread may ask.
  [[nodiscard]] bool has_grown(std::size_t private_bytes) noexcept {
    if (private_bytes > recent_peak_.load(std::memory_order_relaxed)) recent_peak_ = private_bytes;
    return private_bytes > mark_ + step_;
  }
  /// Whether a request that brings it to so much is likely to be part of a load.
  [[nodiscard]] bool is_loading(std::size_t private_bytes) const noexcept {
    return is_loading_ || private_bytes > mark_;
  }

  /// Whether a load that has filled so much more of its blocks calls for one. Any thread may ask.
  [[nodiscard]] bool is_due_after_filling(std::size_t bytes) noexcept {
    return is_loading_ && (filled_bytes_ += bytes) >= step_;
  }

  /// Takes the process's resident private memory plus the job's copies, at each wake and after each
  /// pass. One large block is filled without a call, and so is a copy of it by another process.
  void note_held(std::size_t bytes) noexcept {
    held_bytes_ = bytes;
    least_held_bytes_ = std::min(least_held_bytes_, bytes);
  }

  /// Nothing if no pass is due. `has_rung` tells of news from this process or another.
  [[nodiscard]] std::optional<Sharer::Occasion> occasion(std::size_t private_bytes, bool has_rung,
                                                         Seconds now) noexcept {
    if (now > next_forgetting_) {
      mark_ = std::min<std::size_t>(mark_, std::max(recent_peak_.exchange(0), private_bytes));
      next_forgetting_ = now + kMemoryOfPeak;
    }
    if (now > changed_at_ + kPauseThatEndsLoading) gained_in_load_ = peak_of_load_ = 0;
    const bool is_larger = has_grown(private_bytes);
    if (is_larger) changed_at_ = now;
    if (is_larger) loading_until_ = now + kPauseThatEndsLoading;
    if (has_churned()) loading_until_ = {};
    is_loading_ = now < loading_until_;
    // The news of several processes is taken in one pass.
    if (has_rung) next_quick_ = std::min(next_quick_.value_or(news_from_), news_from_);
    if (now < blocked_until_)
      return mark_ = std::max<std::size_t>(mark_, private_bytes), std::nullopt;
    const bool has_filled =
        filled_bytes_ >= step_ || (next_quick_ && held_bytes_ - least_held_bytes_ >= step_);
    if (!is_larger && !has_filled && now < next_pass()) return std::nullopt;
    filled_bytes_ = 0;
    least_held_bytes_ = held_bytes_;
    return Sharer::Occasion{.is_thorough = now >= next_thorough_,
                            .is_loading = now < loading_until_,
                            .has_grown = is_larger,
                            .is_churning = has_churned()};
  }

  /// `private_bytes` is as of the pass's start.
  void note_pass(Sharer::Occasion occasion, const Sharer::Outcome& outcome,
                 std::size_t private_bytes, std::size_t mapped_bytes, bool has_company,
                 Seconds now) noexcept {
    const std::size_t highest = std::max<std::size_t>(mark_, private_bytes);
    mark_ = highest - std::min(highest, outcome.gained_bytes);
    if (!has_churned()) {
      gained_in_load_ += outcome.gained_bytes;
      peak_of_load_ = std::max(peak_of_load_, mark_ + mapped_bytes);
    }
    if (outcome.gained_bytes != 0) changed_at_ = now;
    step_ = std::max(kLeastStep, (mark_ + mapped_bytes) / 32);
    if (outcome.has_loaded_more) loading_until_ = now + kPauseThatEndsLoading;
    // One large block is filled without a further request.
    next_quick_.reset();
    news_from_ = now + std::max(kShortestQuickWait, 20 * outcome.looking_time);
    if (outcome.expects_more && has_company && now < loading_until_) next_quick_ = news_from_;
    if (outcome.is_behind) next_quick_ = now;
    const Seconds least_wait = outcome.has_unsettled || now < gained_at_ + kTimeToSettle
                                   ? kShortestWait
                                   : 4 * kShortestWait;
    if (occasion.is_thorough) thorough_at_ = now, thorough_cost_ = outcome.looking_time;
    if (outcome.gained_bytes != 0 && now < loading_until_ + kTimeToSettle) gained_at_ = now;
    const int times = now < gained_at_ + kTimeToSettle ? kTimesItsCost / 10 : kTimesItsCost;
    next_thorough_ = thorough_at_ + std::max(least_wait, times * thorough_cost_);
    if (outcome.obstacle == nullptr) return (void)(blocked_for_ = {});
    blocked_for_ = std::clamp(2 * blocked_for_, kShortestWait, kMemoryOfPeak);
    blocked_until_ = now + blocked_for_;
  }

  /// How long the thread may sleep. While a quick pass is pending, it watches what is held.
  [[nodiscard]] Seconds longest_wait(Seconds now) const noexcept {
    const Seconds wait = std::max(next_pass() - now, Seconds());
    return next_quick_ && now >= blocked_until_ ? std::min(wait, kShortestQuickWait) : wait;
  }

 private:
  /// Whether it has shared many times what it has ever held, without a pause. That is no load but
  /// a loop whose temporaries are alike in each worker, and they are not worth the copying.
  [[nodiscard]] bool has_churned() const noexcept {
    return gained_in_load_ > kMostTurnovers * peak_of_load_;
  }

  [[nodiscard]] Seconds next_pass() const noexcept {
    return std::max(blocked_until_, std::min(next_thorough_, next_quick_.value_or(next_thorough_)));
  }

  static constexpr std::size_t kLeastStep = std::size_t{16} << 20;
  static constexpr Seconds kPauseThatEndsLoading{1};
  /// A load passes each byte through a few forms.
  static constexpr std::size_t kMostTurnovers = 8;
  static constexpr Seconds kTimeToSettle{5};
  static constexpr Seconds kMemoryOfPeak{60};
  static constexpr Seconds kShortestQuickWait{0.005};
  static constexpr Seconds kShortestWait{0.25};
  /// So that looking takes a third of a percent of one core, except just after a load.
  static constexpr int kTimesItsCost = 300;

  std::atomic<std::size_t> mark_ = 0;
  std::atomic<std::size_t> step_ = kLeastStep;
  std::atomic<std::size_t> recent_peak_ = 0;
  std::atomic<std::size_t> filled_bytes_ = 0;
  std::atomic<bool> is_loading_ = false;
  std::size_t held_bytes_ = 0;
  std::size_t least_held_bytes_ = 0;  // since the last pass began
  std::size_t gained_in_load_ = 0;
  std::size_t peak_of_load_ = 0;
  Seconds changed_at_{};  // when it last grew or gained
  Seconds news_from_{};
  Seconds next_forgetting_{};
  Seconds loading_until_{};
  Seconds gained_at_{};
  Seconds thorough_at_{};
  Seconds thorough_cost_{};
  Seconds next_thorough_{};
  std::optional<Seconds> next_quick_;
  Seconds blocked_for_{};
  Seconds blocked_until_{};
};

}  // namespace tenure::detail
