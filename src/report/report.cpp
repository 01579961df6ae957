// A report as JSON, which scripts read and the page is drawn from.

#include <tenure/report/report.hpp>

#include "report/drawing.hpp"
#include "report/findings.hpp"
#include "report/json_output.hpp"

#include <nlohmann/json.hpp>

namespace tenure {
namespace {

using detail::Analysis;
using detail::Share;
using detail::Timeline;
using Json = nlohmann::json;

constexpr std::string_view kPageTemplate =
#include "report/page_template.inc"
    ;

using ShareField = std::pair<const char*, std::size_t Share::*>;

Json origin_json(const Analysis::Origin& origin) {
  Json json = {{"label", origin.label}, {"array_type", origin.array_type}};
  if (origin.source_line.empty()) return json;
  json["source_line"] = origin.source_line;
  json["source_text"] = origin.source_text;
  return json;
}

Json shares_json(const Analysis& analysis, const std::vector<Share>& shares,
                 std::initializer_list<ShareField> extras = {}) {
  Json list = Json::array();
  for (const Share& share : shares) {
    Json& entry = list.emplace_back(origin_json(analysis.origins[share.origin]));
    if (share.cause) entry["cause"] = key_of(*share.cause);
    entry["blocks"] = share.blocks;
    entry["bytes"] = share.bytes;
    for (const auto& [key, field] : extras) entry[key] = share.*field;
  }
  return list;
}

/// What docs/reports.md promises to scripts.
Json public_json(const Analysis& analysis, const detail::Account& account) {
  Json json;
  json["blocks"] = analysis.trace.blocks.size();
  json["cycles"] = analysis.timeline.cycles.size();
  for (const detail::AccountRow& row : rows_of(account)) {
    json[row.key] = row.bytes ? Json(*row.bytes) : Json();
  }
  json["findings"] = detail::findings_json(account.findings);
  json["at_peak"] = shares_json(analysis, analysis.at_peak);
  json["survivors"] =
      shares_json(analysis, analysis.survivors, {{"growth_bytes", &Share::growth_bytes}});
  json["page_users"] = shares_json(
      analysis, analysis.page_users,
      {{"pages_committed", &Share::pages_committed}, {"pages_moved", &Share::pages_moved}});
  return json;
}

/// Ticks count from the timeline's start, because JavaScript's numbers have only 53 bits.
Json timeline_json(const Analysis& analysis, const detail::Drawing& drawing) {
  const Timeline& timeline = analysis.timeline;
  Json json;
  json["origin"] = std::to_string(timeline.start);
  json["end"] = detail::ticks_between(timeline.start, timeline.end);
  json["peak"] = detail::ticks_between(timeline.start, timeline.peak.tick);
  json["live"] = drawing.live_bytes;
  json["outlived"] = analysis.outlived_bytes;
  json["warm_cycles"] = analysis.warm_cycles;
  json["cycles"] = Json::array();
  for (const Timeline::Cycle& cycle : timeline.cycles) {
    Json& entry = json["cycles"].emplace_back();
    entry["number"] = cycle.number;
    entry["start"] = detail::ticks_between(timeline.start, cycle.start);
    if (cycle.figures != nullptr) entry["resident"] = cycle.figures->resident_bytes;
  }
  return json;
}

Json blocks_json(const Analysis& analysis, const detail::Drawing& drawing) {
  const Trace& trace = analysis.trace;
  const auto column = [&](auto value_of) {
    Json values = Json::array();
    for (const Timeline::Piece& piece : drawing.pieces) values.push_back(value_of(piece));
    return values;
  };
  const auto tick = [&](std::int64_t time) {
    return detail::ticks_between(analysis.timeline.start, time);
  };
  Json json;
  json["lower"] = column([&](auto& piece) { return tick(piece.lower); });
  json["upper"] = column([&](auto& piece) { return tick(piece.upper); });
  json["size"] = column([](auto& piece) { return piece.size; });
  json["offset"] =
      column([&](auto& piece) { return drawing.offsets[piece.row] + piece.window_lower; });
  json["origin"] = column([&](auto& piece) { return analysis.origin_of_row[piece.row]; });
  json["id"] = column([&](auto& piece) {
    return trace.ids.empty() ? std::to_string(piece.row) : trace.ids[piece.row];
  });
  if (!trace.cycles.empty()) {
    json["cycle"] = column([&](auto& piece) { return trace.cycles[piece.row]; });
  }
  json["left_out"] = analysis.timeline.pieces.size() - drawing.pieces.size();
  json["planned"] = drawing.has_planned_offsets;
  return json;
}

Json page_json(const Analysis& analysis) {
  const detail::Account account = account_of(analysis);
  const detail::Drawing drawing(analysis.trace, analysis.timeline);
  Json json = public_json(analysis, account);
  json["subject"] = account.subject;
  for (const detail::AccountRow& row : rows_of(account)) {
    if (row.bytes) json["rows"].push_back(Json::array({row.name, *row.bytes, row.meaning}));
  }
  json["origins"] = Json::array();
  for (const Analysis::Origin& origin : analysis.origins) {
    json["origins"].push_back(origin_json(origin));
  }
  json["growth"] = Json::array();
  for (const detail::Growth& growth : analysis.growth) {
    const std::size_t named = (growth.outputs.empty() ? growth.origins : growth.outputs).front();
    Json& entry = json["growth"].emplace_back(origin_json(analysis.origins[named]));
    entry["cause"] = key_of(growth.cause);
  }
  json["timeline"] = timeline_json(analysis, drawing);
  json["pieces"] = blocks_json(analysis, drawing);
  return json;
}

}  // namespace

void write_report(const Trace& trace, const std::filesystem::path& path) {
  detail::write_page(kPageTemplate, page_json(Analysis(trace)), path);
}

std::string report_text(const Trace& trace) { return to_text(account_of(Analysis(trace))); }

std::string report_json(const Trace& trace) {
  const Analysis analysis(trace);
  return detail::dump(public_json(analysis, account_of(analysis)));
}

}  // namespace tenure
