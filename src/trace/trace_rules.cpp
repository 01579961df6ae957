#include "trace/trace_rules.hpp"

#include "trace/block_rules.hpp"

#include <fmt/format.h>

#include <strings.h>

#include <algorithm>
#include <set>
#include <stdexcept>

namespace tenure::detail {

void require_well_formed(const Trace& trace) {
  require_well_formed(trace.blocks);
  for (const auto& [name, entries] : {std::pair{"ids", trace.ids.size()},
                                      {"cycles", trace.cycles.size()},
                                      {"hints", trace.hints.size()},
                                      {"array_types", trace.array_types.size()},
                                      {"labels", trace.labels.size()},
                                      {"pages_committed", trace.pages_committed.size()},
                                      {"pages_moved", trace.pages_moved.size()},
                                      {"source_lines", trace.source_lines.size()},
                                      {"source_texts", trace.source_texts.size()},
                                      {"holders", trace.holders.size()},
                                      {"live_at_end", trace.live_at_end.size()}}) {
    if (entries == 0 || entries == trace.blocks.size()) continue;
    throw std::invalid_argument(
        fmt::format("the trace has {} blocks but {} {}; give one per block, or none",
                    trace.blocks.size(), entries, name));
  }
  if (trace.figures.empty()) return;
  std::set<std::int64_t> later_cycles(trace.cycles.begin(), trace.cycles.end());
  for (const CycleFigures& figures : trace.figures) {
    if (!later_cycles.contains(figures.cycle)) {
      throw std::invalid_argument(fmt::format(
          "the figures of cycle {} are out of place; give them in order, once each, and only for "
          "cycles that have a block",
          figures.cycle));
    }
    later_cycles.erase(later_cycles.begin(), later_cycles.upper_bound(figures.cycle));
  }
}

void refuse_total_row(const std::filesystem::path& path, const Trace& trace) {
  if (trace.ids.size() < 3) return;
  const auto names = {"", "total", "total:", "totals", "subtotal", "grand total", "sum"};
  const auto is_id = [&](const char* name) {
    return ::strcasecmp(trace.ids.back().c_str(), name) == 0;
  };
  if (std::none_of(names.begin(), names.end(), is_id)) return;
  std::size_t sum = 0;
  for (const Block& block : trace.blocks) sum += block.size;
  if (sum != 2 * trace.blocks.back().size) return;
  throw std::invalid_argument(fmt::format(
      "{}: the last row, '{}', adds up the others; delete it, or rename it if it is a block",
      path.string(), trace.ids.back()));
}

}  // namespace tenure::detail
