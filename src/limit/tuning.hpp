#pragma once

// Every tuned number by which a governor decides when to page, with its reason.

#include <tenure/base/duration.hpp>

#include <cstddef>

#include "device/region.hpp"

namespace tenure::detail::limit_tuning {

/// A part of a ceiling.
struct Share {
  std::size_t divisor;

  [[nodiscard]] constexpr std::size_t of(std::size_t bytes) const noexcept {
    return bytes / divisor;
  }
};

// Room.

/// Nothing is killed at a size, so a burst may pass it by this much.
inline constexpr Share kTolerance{50};
/// What is kept free even of a program that grows slowly, and the growth after which it is worth
/// looking for new memory. A huge page or two come at once, which sets the least.
inline constexpr Share kMargin{20};
inline constexpr std::size_t kLeastMargin = 2 * kFrameBytes;
/// Less is not worth a stop, which has a cost of its own, of a millisecond or two.
inline constexpr Share kStep{32};
inline constexpr std::size_t kLargestStep = 16 * kFrameBytes;
/// Room that a job hardly misses: the most cushion where nothing is killed, and the most waste on
/// the disk.
inline constexpr Share kCheapRoom{8};
/// Room that it does miss. Rather than take more, it is slowed.
inline constexpr Share kDearRoom{4};
/// The most cushion, so a job that has used less needs no preparation.
inline constexpr Share kMostRoom{2};
/// What an uncapped neighbour can take while a process at rest makes more room.
inline constexpr std::size_t kRoomForNeighbour = std::size_t{64} << 20;
/// Under a size that cannot be kept, so much may stay in RAM, with which few programs thrash.
inline constexpr std::size_t kAmplePageableBytes = std::size_t{256} << 20;

// Growth.

/// In bytes a second, with huge pages. Most programs that fill memory reach the second.
inline constexpr double kFastestGrowthOfACore = 20e9;
inline constexpr double kGrowthInABurst = kFastestGrowthOfACore / 2;
/// A burst is likely to come again within a step of a loop.
inline constexpr Seconds kMemoryOfGrowth{2};
/// Late looks are rarer than bursts.
inline constexpr Seconds kMemoryOfDelay{10};

// Time.

/// From one look to the next, and until idle cores have stopped every thread.
inline constexpr Seconds kLeastTimeToStop{3e-3};
/// A tick of the scheduler, in Debian's kernel: for so long another thread can keep a core.
inline constexpr Seconds kTurn{4e-3};
/// A look that is later was that of a suspended process.
inline constexpr Seconds kLongestDelay{0.1};
/// A stop may take twice this, and so stays within a tenth of a second.
inline constexpr Seconds kLongestUsualStop{0.04};
inline constexpr Seconds kShortestPoll{1e-3};
inline constexpr Seconds kLongestPoll{0.25};
/// What has not happened for so long has ceased, and what has failed is worth another try.
inline constexpr Seconds kLately{1};
/// Finding that nothing can go means paging all else out, so such tries grow this far apart.
inline constexpr Seconds kLongestTimeBetweenTries{60};
/// A process that computes for less between two polls has only woken to look around.
inline constexpr Seconds kLeastWork{100e-6};

// Chores, which come again after so many times their cost.

/// A count that is out of date makes the job page needlessly.
inline constexpr int kTimesCostOfCount = 20;
/// These run in a job that is at rest, or that fits.
inline constexpr int kTimesCostOfRareChore = 1000;

// Files.

/// After so many stops in a row, the program's files come back faster than they can be unmapped.
inline constexpr int kMostVainStops = 8;

// The note that a cap cannot be kept.

/// It waits for a program that is still loading, which may pause for the shorter time.
inline constexpr Seconds kLongestWaitForNote{20};
inline constexpr Seconds kLongestPauseInLoading{3};

}  // namespace tenure::detail::limit_tuning
