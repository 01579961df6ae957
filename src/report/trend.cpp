#include "report/trend.hpp"

#include <algorithm>

namespace tenure::detail {
namespace {

/// Whether a wait is far longer than those between `count` events from `first` to `last`.
bool is_overdue(std::uint64_t wait, std::uint64_t first, std::uint64_t last, std::size_t count) {
  const std::uint64_t usual_gap = (last - first) / (count - 1);
  return wait / 2 > usual_gap;
}

bool is_long_beside(const Births& births, std::uint64_t wait) {
  const std::uint64_t first = births.begin()->first;
  const std::uint64_t last = births.rbegin()->first;
  return is_overdue(wait, first, last, births.size()) && wait > (last - first) / 4;
}

}  // namespace

std::size_t growth_of(const std::map<std::size_t, Change>& changes, std::size_t cycles,
                      std::int64_t Change::*measure, std::size_t rises) {
  struct Stretch {
    std::size_t since = 0;
    std::size_t rises = 0;
    std::size_t first_rise = 0;
    std::size_t last_rise = 0;
    std::int64_t bytes = 0;
  } stretch;
  std::int64_t level = 0;
  std::int64_t earlier_high = 0;
  for (const auto& [cycle, change] : changes) {
    if (change.*measure < 0) earlier_high = std::max(earlier_high, level);
    level += change.*measure;
    if (cycle == 0 || change.*measure < 0) {
      stretch = {.since = cycle};
      continue;
    }
    stretch.bytes += change.bytes;
    if (change.*measure == 0) continue;
    if (stretch.rises++ == 0) stretch.first_rise = cycle;
    stretch.last_rise = cycle;
  }
  if (stretch.since > cycles / 2 || stretch.rises < rises || stretch.bytes <= 0 ||
      level <= earlier_high ||
      is_overdue(cycles - stretch.last_rise, stretch.first_rise, stretch.last_rise,
                 stretch.rises)) {
    return 0;
  }
  const std::size_t span = cycles - stretch.first_rise;
  return (static_cast<std::size_t>(stretch.bytes) + span - 1) / span;
}

std::size_t growth_of(const Births& births) {
  if (births.size() < 5) return 0;
  const std::uint64_t first = births.begin()->first;
  const std::uint64_t span = births.rbegin()->first - first;
  std::size_t bytes = 0;
  for (const auto& [cycle, born_bytes] : births) bytes += cycle != first ? born_bytes : 0;
  return bytes / span + (bytes % span != 0 ? 1 : 0);
}

bool began_late(const Births& births) {
  return births.size() > 1 && is_long_beside(births, births.begin()->first);
}

bool stopped_long_before(std::uint64_t cycle, const Births& births) {
  return births.size() > 1 && is_long_beside(births, cycle - births.rbegin()->first);
}

}  // namespace tenure::detail
