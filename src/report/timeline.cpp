#include "report/timeline.hpp"

#include "trace/block_rules.hpp"
#include "trace/trace_rules.hpp"
#include "trace/uses.hpp"

#include <algorithm>
#include <map>

namespace tenure::detail {
namespace {

void require_countable(const Trace& trace) {
  std::size_t total = 0;
  for (const Block& block : trace.blocks) {
    total += block.size;
    if (total > kMaxTotalBytes) throw_total_too_large();
  }
}

std::vector<Timeline::Piece> pieces_of(const Trace& trace) {
  std::vector<Timeline::Piece> pieces;
  for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
    for_each_use(trace.blocks[row], [&](const Use& use) {
      pieces.push_back({row, use.lower, use.upper, static_cast<std::size_t>(use.low),
                        static_cast<std::size_t>(use.high - use.low)});
    });
  }
  return pieces;
}

std::vector<Timeline::Level> levels_of(const std::vector<Timeline::Piece>& pieces) {
  std::vector<Timeline::Level> changes;  // a fall wraps around, and the sum wraps back
  changes.reserve(2 * pieces.size());
  for (const Timeline::Piece& piece : pieces) {
    changes.push_back({piece.lower, piece.size});
    changes.push_back({piece.upper, -piece.size});
  }
  std::sort(changes.begin(), changes.end(), [](auto& a, auto& b) { return a.tick < b.tick; });
  std::vector<Timeline::Level> levels;
  std::size_t live = 0;
  for (const Timeline::Level& change : changes) {
    if (levels.empty() || levels.back().tick != change.tick) levels.push_back({change.tick, 0});
    levels.back().bytes = live += change.bytes;
  }
  return levels;
}

std::vector<Timeline::Cycle> cycles_of(const Trace& trace) {
  std::map<std::int64_t, Timeline::Cycle> by_number;
  for (std::size_t row = 0; row < trace.cycles.size(); ++row) {
    const std::int64_t number = trace.cycles[row];
    if (!trace.figures.empty() && number < trace.figures.front().cycle) continue;
    const Block& block = trace.blocks[row];
    Timeline::Cycle& cycle =
        by_number.try_emplace(number, Timeline::Cycle{number, block.lower, 0, nullptr})
            .first->second;
    cycle.start = std::min(cycle.start, block.lower);
    cycle.requested_bytes += block.size;
  }
  for (const CycleFigures& figures : trace.figures) by_number.at(figures.cycle).figures = &figures;
  std::vector<Timeline::Cycle> cycles;
  cycles.reserve(by_number.size());
  for (const auto& [number, cycle] : by_number) cycles.push_back(cycle);
  std::stable_sort(cycles.begin(), cycles.end(),
                   [](auto& a, auto& b) { return a.start < b.start; });
  return cycles;
}

}  // namespace

Timeline::Timeline(const Trace& trace) {
  require_well_formed(trace);
  require_countable(trace);
  pieces = pieces_of(trace);
  if (pieces.empty()) return;
  levels = levels_of(pieces);
  cycles = cycles_of(trace);
  start = cycles.empty() ? levels.front().tick : cycles.front().start;
  end = std::max(levels.back().tick, cycles.empty() ? start : cycles.back().start);
  peak.tick = start;
  for (const Level& level : levels) {
    if (level.bytes >= peak.bytes) peak = {std::max(level.tick, start), level.bytes};
  }
}

std::size_t Timeline::cycles_until(std::int64_t tick) const {
  const auto next = std::partition_point(cycles.begin(), cycles.end(),
                                         [&](const Cycle& cycle) { return cycle.start <= tick; });
  return static_cast<std::size_t>(next - cycles.begin());
}

}  // namespace tenure::detail
