// A job as JSON, which scripts read and the page is drawn from.

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>

#include "job/breakdown.hpp"
#include "job/findings.hpp"
#include "job/views.hpp"
#include "report/json_output.hpp"
#include "trace/short_line.hpp"

namespace tenure::detail::job {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kJobPage =
#include "job/page_template.inc"
    ;

double seconds_of(Milliseconds time) { return static_cast<double>(time) / 1000; }

Json line_json(const StackTree& stacks, std::size_t place, std::size_t maker, journal::Kind kind) {
  const Place& named = stacks.place(place);
  return {{"source_line", stacks.name_of(place)},
          {"source_text", as_one_short_line(named.code)},
          {"file", named.file},
          {"function", named.function},
          {"made_in", stacks.name_of(maker)},
          {"kind", key_of(kind)}};
}

/// Rows of [caller's row, name, function, bytes, whether it is the user's], callers first. What is
/// too narrow to draw is left to its caller.
Json flames_json(const StackTree& stacks, const Breakdown& breakdown) {
  std::map<std::size_t, std::size_t> totals;
  for (const auto& [node, bytes] : breakdown.bytes_by_node) {
    for (std::size_t at = node; at != 0; at = stacks.node(at).caller) totals[at] += bytes;
  }
  Json rows = Json::array({Json::array({0, "all", "", breakdown.recorded_bytes, false})});
  std::map<std::size_t, std::size_t> row_of_node{{0, 0}};
  for (const auto& [node, bytes] : totals) {
    if (bytes < breakdown.recorded_bytes / 1000) continue;
    const std::size_t caller = row_of_node[stacks.node(node).caller];
    const std::size_t place = stacks.node(node).place;
    // Each import has five of these, which would make the graph a tower.
    const bool is_skipped = stacks.place(place).file.starts_with("<frozen ");
    row_of_node[node] = is_skipped ? caller : rows.size();
    if (is_skipped) continue;
    rows.push_back({caller, stacks.name_of(place), as_one_short_line(stacks.place(place).function),
                    bytes, stacks.is_users(place)});
  }
  return rows;
}

/// Adds what some groups had live at their peak and their end.
void add_moments(Json& json, const Job& job, std::span<const Group> groups, bool is_for_page) {
  for (const Moment moment : {Moment::Peak, Moment::End}) {
    const std::string key = moment == Moment::Peak ? "at_peak" : "at_end";
    const Breakdown breakdown(
        job.stacks, moment == Moment::Peak ? job.alive_at_peak(groups) : Job::alive_at_end(groups),
        moment);
    Json& lines = json[key] = Json::array();
    for (const Breakdown::Line& line : breakdown.lines) {
      Json& entry =
          lines.emplace_back(line_json(job.stacks, line.place, line.maker, line.kinds.largest()));
      entry["bytes"] = line.bytes;
      entry["blocks"] = line.blocks;
    }
    for (const AccountRow& row : breakdown.account) {
      json["account_" + key][row.key] = row.bytes.value_or(0);
      if (is_for_page && row.bytes != 0U)
        json["rows_" + key].push_back(Json::array({row.name, row.bytes.value_or(0), row.meaning}));
    }
    if (is_for_page) json["flames_" + key] = flames_json(job.stacks, breakdown);
  }
}

Json process_json(const Process& process) {
  const journal::Ending ending = process.header().ending;
  return {{"process", process.header().process},
          {"parent", process.header().parent},
          {"start_seconds", seconds_of(process.start)},
          {"end_seconds", seconds_of(process.end)},
          {"ending", ending_of(process)},
          {"status", ending != journal::Ending::Unknown && ending != journal::Ending::Exec
                         ? Json(process.header().status)
                         : Json()},
          {"peak_bytes", process.highest().own_bytes()}};
}

/// Without what is only for the page, this is what docs/reports.md promises to scripts.
Json whole_json(const Job& job, bool is_for_page) {
  constexpr std::array kLimits = {"machine", "container", "cap", "container"};
  const journal::Header& leader = job.leader().header();
  Json json = {{"command", job.leader().journal.title},
               {"started_ms", job.started_ms},
               {"seconds", seconds_of(job.length)},
               {"is_running", job.is_running()},
               {"runs", job.runs_in_folder},
               {"limit", kLimits.at(static_cast<std::size_t>(leader.limit))},
               {"limit_bytes", leader.limit_bytes},
               {"peak_bytes", job.peak_bytes()},
               {"findings", findings_json(findings_of(job))},
               {"growth", Json::array()}};
  if (is_for_page) json["subject"] = subject_of(job);
  add_moments(json, job, job.groups, is_for_page);
  for (const Pile& pile : piles_of(job)) {
    Json& entry = json["growth"].emplace_back(
        line_json(job.stacks, pile.place != 0 ? pile.place : pile.maker, pile.maker, pile.kind));
    entry["process"] = pile.process->header().process;
    entry["cause"] = key_of(pile.cause);
    entry["bytes"] = pile.rise.bytes;
    entry["bytes_per_second"] = std::round(pile.rise.bytes_per_second);
  }
  for (const Group& group : job.groups) {
    Json& entry = json["groups"].emplace_back();
    entry["title"] = group.title;
    entry["bytes_over_time"] = group.bytes_over_time;
    for (const Process* const process : group.processes) {
      Json& member = entry["processes"].emplace_back(process_json(*process));
      if (is_for_page) member["bytes_over_time"] = job.bytes_over_time_of(*process);
    }
    add_moments(entry, job, {&group, 1}, is_for_page && job.groups.size() > 1);
  }
  return json;
}

}  // namespace

std::string job_json(const Job& job) { return dump(whole_json(job, /*is_for_page=*/false)); }

void write_job_page(const Job& job, const std::filesystem::path& path) {
  write_page(kJobPage, whole_json(job, /*is_for_page=*/true), path);
}

}  // namespace tenure::detail::job
