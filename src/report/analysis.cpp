#include "report/analysis.hpp"

#include <fmt/format.h>

#include <map>
#include <tuple>

#include "report/survivors.hpp"

namespace tenure::detail {
namespace {

void find_origins(Analysis& analysis) {
  const Trace& trace = analysis.trace;
  std::map<Analysis::Origin, std::size_t> numbers;
  for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
    const auto text_in = [row](const std::vector<std::string>& column) {
      return column.empty() ? std::string_view() : column[row];
    };
    const Analysis::Origin origin{text_in(trace.labels), text_in(trace.array_types),
                                  text_in(trace.source_lines), text_in(trace.source_texts)};
    const auto [entry, is_new] = numbers.try_emplace(origin, numbers.size());
    if (is_new) analysis.origins.push_back(origin);
    analysis.origin_of_row.push_back(entry->second);
  }
}

void find_peak(Analysis& analysis) {
  std::vector<Share> shares(analysis.origins.size());
  const std::int64_t tick = analysis.timeline.peak.tick;
  for (const Timeline::Piece& piece : analysis.timeline.pieces) {
    if (tick < piece.lower || tick >= piece.upper) continue;
    Share& share = shares[analysis.origin_of_row[piece.row]];
    ++share.blocks;
    share.bytes += piece.size;
  }
  analysis.at_peak = ranked(std::move(shares), [](const Share& share) { return share.bytes; });
}

void find_page_users(Analysis& analysis) {
  const Trace& trace = analysis.trace;
  const std::vector<Timeline::Cycle>& cycles = analysis.timeline.cycles;
  if (cycles.size() < 4 || (trace.pages_committed.empty() && trace.pages_moved.empty())) return;
  analysis.warm_cycles = cycles.size() / 2;
  const std::int64_t warm = cycles[cycles.size() - analysis.warm_cycles].start;
  std::vector<Share> shares(analysis.origins.size());
  for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
    const std::size_t committed = trace.pages_committed.empty() ? 0 : trace.pages_committed[row];
    const std::size_t moved = trace.pages_moved.empty() ? 0 : trace.pages_moved[row];
    if (trace.blocks[row].lower < warm || committed + moved == 0) continue;
    Share& share = shares[analysis.origin_of_row[row]];
    ++share.blocks;
    share.bytes += trace.blocks[row].size;
    share.pages_committed += committed;
    share.pages_moved += moved;
  }
  analysis.page_users = ranked(std::move(shares), [](const Share& share) {
    return std::tuple(share.pages_committed, share.pages_moved);
  });
}

}  // namespace

std::string Analysis::Origin::quoted_line() const {
  return source_text.empty() ? std::string(source_line)
                             : fmt::format("{} `{}`", source_line, source_text);
}

std::string Analysis::Origin::maker() const {
  const std::string by = label.empty() ? "" : fmt::format("by {}", label);
  return source_line.empty() ? by
                             : fmt::format("{}{}at {}", by, by.empty() ? "" : " ", quoted_line());
}

std::string Analysis::Origin::blame(std::string_view lead) const {
  return label.empty() && source_line.empty() ? "" : fmt::format("{} {}. ", lead, maker());
}

Analysis::Analysis(const Trace& analysed) : trace(analysed), timeline(analysed) {
  find_origins(*this);
  find_peak(*this);
  find_survivors(*this);
  find_page_users(*this);
}

}  // namespace tenure::detail
