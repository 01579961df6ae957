#pragma once

// Every tuned number of the pool's policies, with its reason. docs/architecture.md gives the rules,
// and what each of them gains.

#include <tenure/base/duration.hpp>

#include <cstddef>

#include "device/region.hpp"

namespace tenure::detail::pool_tuning {

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20;

/// Room above a need: a share of it, and some bytes for the frames that are partly used.
struct Slack {
  std::size_t divisor;
  std::size_t bytes;

  [[nodiscard]] constexpr std::size_t above(std::size_t need) const noexcept {
    return need + need / divisor + bytes;
  }
};

// How much is kept.

/// What a plan reaches, and so also the span below which none is made.
inline constexpr Slack kTightSlack{50, 4 * kMebibyte};
/// It spares a loop without a plan most moves.
inline constexpr Slack kUsualSlack{25, kTightSlack.bytes};
/// The most for a plan, which the manual's bound on the peak leaves room for.
inline constexpr Slack kPlanSlack{20, 6 * kMebibyte};
/// A loop that pins more is fragmented.
inline constexpr Slack kUnfragmentedSlack{kUsualSlack.divisor, kPlanSlack.bytes};
/// Releasing a hole breaks up a huge page, and with less, loops of varying shapes fault.
inline constexpr Slack kHoleSlack{16, 8 * kMebibyte};

// For how long.

/// How long a peak is remembered, and how long a rest may last, unless more has been learnt.
inline constexpr Seconds kWindow{1};
inline constexpr Seconds kLongestWindow{120};
/// Pauses and their demands vary, so it keeps so much longer and more than refaults have shown.
inline constexpr double kMarginOfTime = 1.5;
inline constexpr double kMarginOfBytes = 1.25;
/// A process that computes for less of the time is at rest.
inline constexpr double kMostCpuAtRest = 0.25;

// Polls.

inline constexpr std::size_t kIdleWorthWatching = kMebibyte;
/// Enough idle memory that growth elsewhere, on top of it, would raise the process's peak.
inline constexpr std::size_t kIdleWorthHaste = 10 * kMebibyte;
/// How fast the rest of a process can grow, in bytes a second.
inline constexpr double kFastestGrowth = 5e9;
/// The same for all of a container's processes, with huge pages.
inline constexpr double kFastestGrowthOfAContainer = 20e9;
/// Each poll holds up a team of threads, so a loop that has long grown nowhere else is polled so
/// many times less often. A process that has missed so many polls was stopped.
inline constexpr double kMostPollsSkipped = 8;

// Sparse blocks and huge pages.

/// A block counts as filled from this share of its pages on.
inline constexpr double kFilledShare = 0.5;
/// Below this size, glibc hands a freed block out again with its pages, so a buffer for short reads
/// costs neither a system call nor a fault. Larger blocks get fresh pages from it too.
inline constexpr std::size_t kSmallestLazyBlock = 32 * kMebibyte;
/// A frame of which this share is in use wastes little as a huge page.
inline constexpr double kShareForHuge = 7.0 / 8;
/// The first touch of a huge page can cost as much as so many rounds of small faults.
inline constexpr std::size_t kReusesForHuge = 8;
/// That takes up to a few milliseconds, so this pace keeps it to about 1% of a program's time.
inline constexpr Seconds kTimeForEachHuge{0.25};
inline constexpr int kMostHugeAtOnce = 16;
/// A loop that grows may bet on one more huge frame for so many that it has earned.
inline constexpr std::size_t kHugeFramesForEachBet = 4;

// The driver's memory.

/// Slack, and the size of a chunk, grow in steps of this part of the need.
inline constexpr std::size_t kDeviceDivisor = 64;
/// PyTorch's expandable segments take 20 MiB at a time, since each call of the driver is slow.
inline constexpr std::size_t kLargestChunk = 8 * kFrameBytes;
/// Until so many cycles have had moves, slack stays within this, which keeps the peak within 10%.
inline constexpr std::size_t kCyclesOfThrift = 64;
inline constexpr std::size_t kThriftyDivisor = 11;

}  // namespace tenure::detail::pool_tuning
