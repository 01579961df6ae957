#pragma once

// Every tuned number by which frames are earned, foreseen and given up, with its reason.

#include <tenure/base/duration.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "pager/policy/piece.hpp"

namespace tenure::detail::frame_tuning {

/// A small part: of the budget, for open frames, for reading ahead and to spare, and of a period.
inline constexpr std::size_t kSmallDivisor = 8;

// Who gets frames.

/// Births are the forecast's clock, so there must be so many, and at least one for so many bytes.
inline constexpr std::size_t kLeastBirths = 16;
inline constexpr std::size_t kMostBytesPerBirth = std::size_t{32} << 20;
/// A loop may have one birth out of order for so many in order, such as its data loader's.
inline constexpr std::size_t kRepeatsForEachNovelty = 3;
/// A frame that is used for less has wasted its read, which takes about twice as long.
inline constexpr Seconds kLeastUseOfAFrame{100e-6};
/// A loop's small tensors make runs of wasted reads too, but shorter ones.
inline constexpr std::size_t kMostWastedReads = 32;
/// Frames cost faults, which nothing repays once all has fitted for so long.
inline constexpr Seconds kCalmBeforeWithdrawing{10};

// The forecast.

/// How far from a guess an event may be and still be the one that is repeated. Threads that share
/// an operator run apart by a few dozen pieces.
inline constexpr Position kReach = 64;
/// A touch so far behind the cursor may still come, from a thread that is running late.
inline constexpr Position kMostLate = 24;
/// A piece faults again for a write after a read, and for each frame that was still on its way.
inline constexpr Position kEventsOfOneTouch = 8;
/// A guess is judged by its last half dozen events.
inline constexpr float kFading = 0.85F;
/// Among touches at random, some guess often finds a few events, but seldom gets this far.
inline constexpr float kFitToLead = 0.7F;
/// One birth that is missed may be another thread's.
inline constexpr unsigned kMissesToLoseBirths = 2;
/// So many births may be skipped, as when an operator takes another path.
inline constexpr int kMostBirthsSkipped = 6;

// Seeing touches.

/// Larger pieces mean fewer faults, but more is read for one touch.
inline constexpr std::size_t kLeastPiecesInACap = 128;
inline constexpr std::size_t kMostFramesInAPiece = 4;
/// An operator is over once so many more blocks have been made.
inline constexpr std::uint32_t kBirthsOfAnOperator = 4;
/// A frame that is touched again so soon after it was closed is still in use.
inline constexpr std::chrono::microseconds kSoonAfterClosing{500};
/// The window widens by at most this share of the budget, which leaves frames to choose from.
inline constexpr double kMostWidening = 0.625;

// Transfers.

/// With fewer, a handful of threads that each copy one array to another could not get on.
inline constexpr std::size_t kLeastFrames = 12;
/// So many are open at the least, and a frame that has to go at once is chosen from so many.
inline constexpr std::size_t kFewFrames = 8;
/// In frames. It hides about 30 ms of a fast disk.
inline constexpr std::size_t kMostLookahead = 64;
/// In the time of one transfer. Plans are made only at events, so a longer gap is of little use.
inline constexpr double kLongestGap = 2;
/// It must be written as well as read back.
inline constexpr double kCostOfDirtyFrame = 1.5;
/// A plan looks at every closed frame, so it skips one more event for each so many.
inline constexpr std::size_t kFramesForEachSkippedEvent = 512;
/// The polling thread must look at the limit again after so many waits for the disk.
inline constexpr std::size_t kMostWaitsInAPoll = 4;
/// After so long, memory that was not needed is released, and a disk that failed is tried again.
inline constexpr Seconds kLately{1};

}  // namespace tenure::detail::frame_tuning
