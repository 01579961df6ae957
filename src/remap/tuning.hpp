#pragma once

// Every tuned number by which memory is chosen for freezing and is read back, with its reason.

#include <cstddef>
#include <cstdint>

namespace tenure::detail::freeze_tuning {

// The order, in the turns of a VictimQueue.

/// Where all memory is in the queue, none stays for more than one turn.
inline constexpr double kOldAge = 2;
/// A frame's stay doubles at most so often, so that what has gone cold still leaves.
inline constexpr std::uint8_t kMostHeat = 6;

// Reading around a miss.

/// So many misses tell a sweep from jumps.
inline constexpr std::size_t kMissesOfATrial = 32;
/// A trial that fails wastes a window for each miss, so trials grow this far apart.
inline constexpr std::size_t kLeastMissesBetweenTrials = 256;
inline constexpr std::size_t kMostMissesBetweenTrials = 16384;
/// By the time that one page in so many has been read singly, all could have been in windows.
inline constexpr std::size_t kPagesForTheTimeOfOne = 16;
/// Allowances are at most so many times what is read page by page.
inline constexpr std::size_t kMostWaste = 4;
/// Memory fits if it leaves this part of the limit to the rest of the job.
inline constexpr std::size_t kDivisorOfRest = 4;

}  // namespace tenure::detail::freeze_tuning
