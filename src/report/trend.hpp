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

/// The same for a leak that is too slow to rise often within a recording. `births` has the bytes
/// that were made in each cycle and never freed. They must come from five cycles or more, from
/// before `first_cycle` until lately.
[[nodiscard]] std::size_t slow_growth_of(const std::map<std::uint64_t, std::size_t>& births,
                                         std::uint64_t first_cycle, std::uint64_t last_cycle);

/// Whether these births, of which there are several, began long after cycle 0.
[[nodiscard]] bool began_late(const std::map<std::uint64_t, std::size_t>& births);

}  // namespace tenure::detail
