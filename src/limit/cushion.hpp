#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace tenure::detail {

/// How far below a ceiling paging must begin. A program goes on growing until its threads have been
/// stopped, so that depends on how fast it has been seen to grow, and how long that has taken. It
/// is told the time.
class Cushion {
 public:
  /// In bytes a second, with huge pages.
  static constexpr double kFastestGrowthOfACore = 20e9;

  /// Where nothing is killed at the ceiling, a rare overshoot costs less than the room would.
  explicit Cushion(bool is_fatal = true) noexcept : is_fatal_(is_fatal) {}

  /// What is kept free even of a program that grows slowly.
  static constexpr std::size_t least_under(std::size_t ceiling) noexcept {
    return std::min(std::max(ceiling / 20, std::size_t{4} << 20), ceiling / 4);
  }
  static constexpr std::size_t mark_under(std::size_t ceiling) noexcept {
    return ceiling - least_under(ceiling);
  }

  /// Takes the memory that grows without being asked.
  void observe(std::size_t used_bytes, Seconds now) noexcept {
    constexpr Seconds kShortestSample{0.5e-3};
    // A huge page or two come at once, and tell nothing of the speed.
    constexpr double kBytesOfASlightSample = 4 << 20;
    constexpr Seconds kShortestSlightSample{10e-3};
    constexpr Seconds kHalfLife{2};
    const Seconds elapsed = now - observed_at_;
    const auto growth = static_cast<double>(used_bytes - std::min(used_bytes, used_then_));
    if (elapsed < (growth > kBytesOfASlightSample ? kShortestSample : kShortestSlightSample))
      return (void)(used_then_ = std::min(used_then_, used_bytes));
    bytes_per_second_ =
        std::max(bytes_per_second_ * std::exp2(-elapsed / kHalfLife), growth / elapsed.count());
    restart(used_bytes, now);
  }

  /// The program has asked for more than there is room for, and may now fill that at any speed.
  void expect_burst() noexcept {
    bytes_per_second_ = std::max(bytes_per_second_, kFastestGrowthOfACore / 2);
  }

  /// Whether to keep room for a process that cannot be stopped, and may grow at any time.
  void expect_neighbour(bool is_expected) noexcept { expects_neighbour_ = is_expected; }

  /// What has been growing will ask first from now on.
  void forget_growth() noexcept { bytes_per_second_ = 0; }

  /// Each other busy thread may have its turn before the one that looks.
  void note_threads_per_core(double threads) noexcept {
    constexpr double kMost = 10;
    turns_ = (std::clamp(threads, 1.0, kMost) - 1) * kTurn;
  }

  /// So long after a look was due, the look had been taken or the threads had been stopped.
  void note_delay(Seconds delay, Seconds now) noexcept {
    constexpr Seconds kHalfLife{10};
    constexpr Seconds kLongest{0.1};  // more is a process that was suspended
    delay_ =
        std::max(delay_ * std::exp2(-(now - delayed_at_) / kHalfLife), std::min(delay, kLongest));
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
    trusted_bytes_ = all <= mark_under(ceiling) ? all + least_under(ceiling) / 4 : 0;
  }

  /// The use above which the job must page.
  [[nodiscard]] std::size_t threshold(std::size_t ceiling) const noexcept {
    const std::size_t cushion = std::min(reach(bytes_per_second_), most_under(ceiling));
    const std::size_t trusted = is_crowded() ? 0 : trusted_bytes_;
    const std::size_t room = expects_neighbour_ ? std::min(ceiling / 4, kRoomForNeighbour) : 0;
    return std::min({mark_under(ceiling), ceiling - room, std::max(ceiling - cushion, trusted)});
  }

  /// Whether it needs more than it can have, or than a quarter, at the speed that has been seen or
  /// at a higher one.
  [[nodiscard]] bool is_outrun(std::size_t ceiling, double least_bytes_per_second) const noexcept {
    return reach(std::max(bytes_per_second_, least_bytes_per_second)) >
           std::min(most_under(ceiling), ceiling / 4);
  }

 private:
  /// From one look to the next, and until idle cores have stopped every thread.
  static constexpr Seconds kLeastTimeToStop{3e-3};
  static constexpr std::size_t kRoomForNeighbour = std::size_t{64} << 20;
  /// A tick of the scheduler, in Debian's kernel.
  static constexpr Seconds kTurn{4e-3};

  [[nodiscard]] bool is_crowded() const noexcept { return turns_ >= 2 * kTurn; }
  [[nodiscard]] std::size_t most_under(std::size_t ceiling) const noexcept {
    return is_fatal_ || is_crowded() ? ceiling / 2 : ceiling / 8;
  }

  [[nodiscard]] std::size_t reach(double bytes_per_second) const noexcept {
    const Seconds time = kLeastTimeToStop + std::max(delay_, turns_);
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
