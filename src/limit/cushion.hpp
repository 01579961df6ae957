#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "limit/tuning.hpp"

namespace tenure::detail {

/// How far below a ceiling paging must begin. A program goes on growing until its threads have been
/// stopped, so that depends on how fast it has been seen to grow, and how long that has taken. It
/// is told the time.
class Cushion {
 public:
  /// Where nothing is killed at the ceiling, a rare overshoot costs less than the room would.
  explicit Cushion(bool is_fatal = true) noexcept : is_fatal_(is_fatal) {}

  /// What is kept free even of a program that grows slowly.
  static constexpr std::size_t least_under(std::size_t ceiling) noexcept {
    return std::min(std::max(limit_tuning::kMargin.of(ceiling), limit_tuning::kLeastMargin),
                    limit_tuning::kDearRoom.of(ceiling));
  }
  /// A difference that counts, beside that.
  static constexpr std::size_t slack_under(std::size_t ceiling) noexcept {
    return limit_tuning::kDearRoom.of(least_under(ceiling));
  }
  /// The least that is worth a stop.
  static constexpr std::size_t step_under(std::size_t ceiling) noexcept {
    return std::clamp(limit_tuning::kStep.of(ceiling), kFrameBytes, limit_tuning::kLargestStep);
  }
  static constexpr std::size_t mark_under(std::size_t ceiling) noexcept {
    return ceiling - least_under(ceiling);
  }

  /// Takes the memory that grows without being asked.
  void observe(std::size_t used_bytes, Seconds now) noexcept {
    const Seconds elapsed = now - observed_at_;
    const auto growth = static_cast<double>(used_bytes - std::min(used_bytes, used_then_));
    // A huge page or two come at once, and tell nothing of the speed.
    const bool is_slight = growth <= limit_tuning::kLeastMargin;
    if (elapsed < (is_slight ? limit_tuning::kTurn : limit_tuning::kShortestPoll / 2))
      return (void)(used_then_ = std::min(used_then_, used_bytes));
    bytes_per_second_ =
        std::max(bytes_per_second_ * std::exp2(-elapsed / limit_tuning::kMemoryOfGrowth),
                 growth / elapsed.count());
    restart(used_bytes, now);
  }

  /// The program has asked for more than there is room for, and may now fill that at any speed.
  void expect_burst() noexcept {
    bytes_per_second_ = std::max(bytes_per_second_, limit_tuning::kGrowthInABurst);
  }

  /// Whether to keep room for a process that cannot be stopped, and may grow at any time.
  void expect_neighbour(bool is_expected) noexcept { expects_neighbour_ = is_expected; }

  /// What has been growing will ask first from now on.
  void forget_growth() noexcept { bytes_per_second_ = 0; }

  /// Each other busy thread may have its turn before the one that looks.
  void note_threads_per_core(double threads) noexcept {
    turns_ =
        std::clamp((threads - 1) * limit_tuning::kTurn, Seconds(), limit_tuning::kLongestUsualStop);
  }

  /// So long after a look was due, the look had been taken or the threads had been stopped.
  void note_delay(Seconds delay, Seconds now) noexcept {
    delay_ = std::max(delay_ * std::exp2(-(now - delayed_at_) / limit_tuning::kMemoryOfDelay),
                      std::min(delay, limit_tuning::kLongestDelay));
    delayed_at_ = now;
  }

  /// The threads have been stopped until now.
  void restart(std::size_t used_bytes, Seconds now) noexcept {
    used_then_ = used_bytes;
    observed_at_ = now;
  }

  /// Takes the job's figures after it has paged. If all would fit, it may take that much back at
  /// any speed, or what it rewrites would go to the disk again and again. Crowded cores leave no
  /// time for such trust.
  void note_paging(std::size_t used_bytes, std::size_t stored_bytes, std::size_t ceiling) noexcept {
    const std::size_t all = used_bytes + stored_bytes;
    trusted_bytes_ = all <= mark_under(ceiling) ? all + slack_under(ceiling) : 0;
  }

  /// The use above which the job must page.
  [[nodiscard]] std::size_t threshold(std::size_t ceiling) const noexcept {
    const std::size_t cushion = std::min(reach(bytes_per_second_), most_under(ceiling));
    const std::size_t trusted = is_crowded() ? 0 : trusted_bytes_;
    const std::size_t room = expects_neighbour_ ? std::min(limit_tuning::kDearRoom.of(ceiling),
                                                           limit_tuning::kRoomForNeighbour)
                                                : 0;
    return std::min({mark_under(ceiling), ceiling - room, std::max(ceiling - cushion, trusted)});
  }

  /// Whether it needs more room than it can or should have, at the speed that has been seen or at a
  /// higher one.
  [[nodiscard]] bool is_outrun(std::size_t ceiling, double least_bytes_per_second) const noexcept {
    return reach(std::max(bytes_per_second_, least_bytes_per_second)) >
           std::min(most_under(ceiling), limit_tuning::kDearRoom.of(ceiling));
  }

 private:
  [[nodiscard]] bool is_crowded() const noexcept { return turns_ >= 2 * limit_tuning::kTurn; }
  [[nodiscard]] std::size_t most_under(std::size_t ceiling) const noexcept {
    return (is_fatal_ || is_crowded() ? limit_tuning::kMostRoom : limit_tuning::kCheapRoom)
        .of(ceiling);
  }

  [[nodiscard]] std::size_t reach(double bytes_per_second) const noexcept {
    const Seconds time = limit_tuning::kLeastTimeToStop + std::max(delay_, turns_);
    return static_cast<std::size_t>(bytes_per_second * time.count());
  }

  bool is_fatal_;
  bool expects_neighbour_ = false;
  std::size_t used_then_ = 0;
  Seconds turns_{};
  Seconds observed_at_{};
  Seconds delay_{};
  Seconds delayed_at_{};
  double bytes_per_second_ = 0;
  std::size_t trusted_bytes_ = 0;
};

}  // namespace tenure::detail
