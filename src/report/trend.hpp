#pragma once

// Whether the survivors of one piece of code pile up.

#include <cstddef>
#include <cstdint>
#include <map>

namespace tenure::detail {

/// How those survivors differ from the ones of the cycle before.
struct Change {
  std::int64_t blocks = 0;
  std::int64_t bytes = 0;
};

/// The mean rise in bytes a cycle if `measure` keeps growing, and otherwise 0. That is so if it has
/// not fallen for half of the cycles, has since risen `rises` times, lately too, and is now higher
/// than it was before any fall.
[[nodiscard]] std::size_t growth_of(const std::map<std::size_t, Change>& changes,
                                    std::size_t cycles, std::int64_t Change::*measure,
                                    std::size_t rises);

/// The bytes that one piece of code has made in each cycle and not freed.
using Births = std::map<std::uint64_t, std::size_t>;

/// Their mean rise a cycle, or 0 unless they come from five cycles or more. This finds leaks that
/// are too slow to rise often within a recording, and those that a later phase has paused.
[[nodiscard]] std::size_t growth_of(const Births& births);

// Each of these is so if the wait is far longer than those between the births, and also longer
// than a quarter of their span.
[[nodiscard]] bool began_late(const Births& births);
[[nodiscard]] bool stopped_long_before(std::uint64_t cycle, const Births& births);

}  // namespace tenure::detail
