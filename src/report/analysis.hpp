#pragma once

#include "report/growth.hpp"
#include "report/timeline.hpp"

#include <algorithm>
#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenure::detail {

/// Some of the blocks that share a label, an array type and a line.
struct Share {
  std::size_t origin = 0;  ///< in Analysis::origins
  std::size_t blocks = 0;
  std::size_t bytes = 0;

  std::optional<Cause> cause;    ///< of survivors that pile up
  std::size_t growth_bytes = 0;  ///< of those that leak: how much more a cycle
  std::size_t pages_committed = 0;
  std::size_t pages_moved = 0;
};

/// Takes one share for each origin. Drops those without blocks, and puts the highest rank first.
template <class Rank>
[[nodiscard]] std::vector<Share> ranked(std::vector<Share> by_origin, Rank rank) {
  for (std::size_t origin = 0; origin < by_origin.size(); ++origin) {
    by_origin[origin].origin = origin;
  }
  std::erase_if(by_origin, [](const Share& share) { return share.blocks == 0; });
  std::stable_sort(by_origin.begin(), by_origin.end(),
                   [&](const Share& a, const Share& b) { return rank(a) > rank(b); });
  return by_origin;
}

/// What a report says about a trace, as numbers. It keeps pointers into the trace.
struct Analysis {
  struct Origin {
    std::string_view label;
    std::string_view array_type;
    std::string_view source_line;
    std::string_view source_text;

    /// Such as "train.py:41 `y = net(x)`".
    [[nodiscard]] std::string quoted_line() const;
    /// "by", the label, "at" and the quoted line, as far as those are known.
    [[nodiscard]] std::string maker() const;
    /// A sentence of `lead` and the maker, with a space behind it, or none if that is unknown.
    [[nodiscard]] std::string blame(std::string_view lead) const;

    auto operator<=>(const Origin&) const = default;
  };

  explicit Analysis(const Trace& analysed);

  const Trace& trace;
  Timeline timeline;

  std::vector<Origin> origins;
  std::vector<std::size_t> origin_of_row;

  /// Largest first.
  std::vector<Share> at_peak;

  /// For each cycle but the last, the bytes that are still live when the next one starts. Nothing
  /// tells what outlives the last, which may be unfinished or include the program's end.
  std::vector<std::size_t> outlived_bytes;
  /// What the last of those consists of: the fastest growing first, and then the largest.
  std::vector<Share> survivors;
  /// Those that pile up, by cause, the fastest first.
  std::vector<Growth> growth;

  /// The later half of the cycles, by when a loop should be warm; 0 if there are too few.
  std::size_t warm_cycles = 0;
  /// The blocks that needed pages in those cycles, most pages first.
  std::vector<Share> page_users;
};

/// Growth shows only after a cycle of warming up, three rises, and a last cycle.
inline constexpr std::size_t kCyclesToSeeGrowth = 5;

}  // namespace tenure::detail
