#include "report/findings.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/plan/check.hpp>

#include "report/allocator_findings.hpp"
#include "report/growth_findings.hpp"
#include "report/unseen_findings.hpp"
#include "trace/passes.hpp"
#include "trace/remembered_cycles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

namespace tenure::detail {
namespace {

using Tone = Finding::Tone;

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

double ratio(std::size_t part, std::size_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::size_t>(whole, 1));
}

std::size_t total(const std::vector<Share>& shares, std::size_t Share::*field) {
  std::size_t sum = 0;
  for (const Share& share : shares) sum += share.*field;
  return sum;
}

/// Completes "half of it is".
std::string predicate_of(std::string_view type) {
  if (type == kForward || type == kBackward) return fmt::format("made in the {} pass", type);
  return std::string(type == kOptimizer ? "the optimizer's" : type);
}

Finding judge_peak(const Analysis& analysis, const Account& account) {
  const Timeline& timeline = analysis.timeline;
  std::map<std::string_view, std::size_t> by_type;
  for (const Share& share : analysis.at_peak) {
    by_type[analysis.origins[share.origin].array_type] += share.bytes;
  }
  const auto most = std::max_element(by_type.begin(), by_type.end(),
                                     [](auto& a, auto& b) { return a.second < b.second; });
  const std::string_view type = most->first;
  const bool has_budget = account.measured && account.measured->budget_bytes != 0;
  if (!has_budget &&
      account.floor_bytes > timeline.peak.bytes + timeline.peak.bytes / 4 + kNotableBytes) {
    return {"peak", Tone::Warning,
            fmt::format("The trace lacks the peak of {}.", format_bytes(account.floor_bytes)),
            "It has only the end of a cycle with too many blocks. Mark shorter cycles to see the "
            "peak, and what grows."};
  }

  std::string headline = fmt::format("The peak{} is {}", has_budget ? " in RAM" : "",
                                     format_bytes(timeline.peak.bytes));
  headline +=
      type.empty()
          ? fmt::format(", in {}.", counted(total(analysis.at_peak, &Share::blocks), "block"))
          : fmt::format(", and {:.0f}% of it is {}.",
                        100 * ratio(most->second, timeline.peak.bytes), predicate_of(type));
  const Share& largest = *std::find_if(
      analysis.at_peak.begin(), analysis.at_peak.end(),
      [&](const Share& share) { return analysis.origins[share.origin].array_type == type; });
  std::string detail = analysis.origins[largest.origin].blame(
      fmt::format("The largest part of that, {}, is made", format_bytes(largest.bytes)));
  detail +=
      type == kSavedForBackward && !has_budget
          ? "To lower the peak, give the workspace a ram_budget, checkpoint those layers, or use "
            "a smaller batch."
          : "No allocator can go below the peak; smaller or shorter-lived blocks can.";
  return {"peak", Tone::Note, std::move(headline), std::move(detail)};
}

std::optional<Finding> judge_paging(const Analysis& analysis, const Account& account) {
  if (!account.measured || account.measured->budget_bytes == 0) return std::nullopt;
  std::size_t written = 0;
  std::size_t waited = 0;
  for (const CycleFigures& figures : analysis.trace.figures) {
    written += figures.written_bytes;
    waited += figures.waited_microseconds;
  }
  const std::size_t cycles = analysis.trace.figures.size();
  const std::string budget = format_bytes(account.measured->budget_bytes);
  if (written == 0) {
    return Finding{"paging", Tone::Good, fmt::format("The loop fits its budget of {}.", budget),
                   "Nothing was written to disk."};
  }
  return Finding{
      "paging", Tone::Note,
      fmt::format("A budget of {} serves a loop that needs {}.", budget,
                  format_bytes(account.floor_bytes)),
      fmt::format("A cycle writes {} to disk, and waits {:.1f} ms for it. A larger ram_budget or "
                  "a faster disk shortens the wait.",
                  format_bytes(written / cycles), ratio(waited, cycles) / 1000)};
}

std::optional<Finding> judge_waste(const Trace& trace, const Account& account) {
  const std::size_t floor = account.floor_bytes;
  if (!account.measured) {
    if (!account.height_bytes) return std::nullopt;
    std::vector<std::size_t> offsets;
    offsets.reserve(trace.blocks.size());
    for (const Block& block : trace.blocks) offsets.push_back(*block.offset);
    if (check_plan(trace.blocks, offsets)) {
      return Finding{"waste", Tone::Warning, "These offsets are no valid plan.",
                     "tenure check names the blocks."};
    }
    const bool is_tight = *account.height_bytes <= floor + floor / 20;
    return Finding{"waste", is_tight ? Tone::Good : Tone::Note,
                   fmt::format("These offsets take {:.2f} times the floor.",
                               ratio(*account.height_bytes, floor)),
                   is_tight ? "Little is lost to fragmentation."
                            : "The rest is fragmentation. Run tenure plan --ignore-offsets."};
  }
  if (account.measured->budget_bytes != 0) return std::nullopt;
  const std::size_t resident = account.measured->resident_bytes;
  if (resident <= floor + floor / 10 + kNotableBytes) {
    return Finding{"waste", Tone::Good, "Little is lost to fragmentation.",
                   fmt::format("The workspace holds {} for a floor of {}.", format_bytes(resident),
                               format_bytes(floor))};
  }
  return Finding{"waste", Tone::Warning,
                 fmt::format("{} is held beyond the floor.", format_bytes(resident - floor)),
                 "Either pages are idle, and trim() gives them back, or small blocks that live "
                 "long pin them: make those before the loop, or in a workspace of their own."};
}

std::optional<Finding> judge_pages(const Analysis& analysis, const Account& account) {
  const std::size_t cycles = analysis.warm_cycles;
  if (cycles == 0) return std::nullopt;
  if (account.measured && account.measured->spilled_bytes != 0) {
    return Finding{"pages", Tone::Warning,
                   fmt::format("{} still spills to the heap, where it may fault.",
                               format_bytes(account.measured->spilled_bytes)),
                   "Give a bump workspace more initial_bytes, or SpillPolicy::Reallocate."};
  }
  if (analysis.page_users.empty()) {
    return Finding{"pages", Tone::Good, "The memory is warm.",
                   fmt::format("The last {} cycles took no fresh page, and moved none.", cycles)};
  }
  const std::size_t committed = total(analysis.page_users, &Share::pages_committed);
  const char* advice =
      "Fresh pages fault. They are needed when a cycle differs from the recent ones, so use fewer "
      "shapes, or run the largest first.";
  if (total(analysis.survivors, &Share::growth_bytes) != 0) {
    advice = "Fresh pages fault, and are needed for as long as memory grows.";
  }
  const Analysis::Origin& user = analysis.origins[analysis.page_users.front().origin];
  const std::string maker =
      user.source_line.empty() ? std::string(user.label) : "blocks made " + user.maker();
  if (committed == 0) advice = "A move takes microseconds, and saves a fault.";
  return Finding{"pages", Tone::Note,
                 fmt::format("The last {} cycles took {} and moved {}.", cycles,
                             counted(committed, "fresh page"),
                             total(analysis.page_users, &Share::pages_moved)),
                 (maker.empty() ? "" : "The most went to " + maker + ". ") + advice};
}

Account figures_of(const Analysis& analysis) {
  const Trace& trace = analysis.trace;
  const Timeline& timeline = analysis.timeline;
  Account account{.subject = counted(trace.blocks.size(), "block"),
                  .floor_bytes = timeline.peak.bytes};
  if (trace.allocator.reserved_bytes != 0) account.reserved_bytes = trace.allocator.reserved_bytes;
  if (!timeline.cycles.empty()) {
    account.subject += " in " + counted(timeline.cycles.size(), "cycle");
  }
  if (!trace.figures.empty()) {
    account.measured = trace.figures.back();
    account.live_bytes = trace.figures.back().live_bytes;
    // As a workspace counts it, which has given back what older cycles needed.
    constexpr std::size_t kRecentCycles = kRememberedCycles + 1;
    if (trace.figures.size() > kRecentCycles && trace.figures.back().peak_bytes != 0)
      account.floor_bytes = 0;
    for (const CycleFigures& figures :
         std::span(trace.figures).last(std::min(trace.figures.size(), kRecentCycles))) {
      account.floor_bytes = std::max(account.floor_bytes, figures.peak_bytes);
    }
    return account;
  }
  if (timeline.pieces.empty()) return account;
  if (trace.live_at_end.empty())
    account.live_bytes = timeline.levels[timeline.levels.size() - 2].bytes;
  for (std::size_t row = 0; row < trace.live_at_end.size(); ++row) {
    if (trace.live_at_end[row]) account.live_bytes += trace.blocks[row].size;
  }
  std::size_t height = 0;
  for (const Block& block : trace.blocks) {
    if (!block.offset) return account;
    height = std::max(height, *block.offset + block.size);
  }
  account.height_bytes = height;
  return account;
}

}  // namespace

Account account_of(const Analysis& analysis) {
  Account account = figures_of(analysis);
  account.findings = judge_allocator(analysis.trace.allocator, account.floor_bytes);
  if (analysis.at_peak.empty()) {
    account.findings.push_back(
        {"empty", Tone::Note, "No memory was recorded, so growth could not be judged.",
         "The trace has no block with a size and a lifetime. It says nothing of "
         "Python's objects, of native code's memory, or of child processes."});
    return account;
  }
  for (Finding& finding : judge_growth(analysis)) account.findings.push_back(std::move(finding));
  for (const std::optional<Finding>& finding :
       {judge_recorded_heap(analysis), judge_shared_memory(analysis), judge_children(analysis),
        judge_paging(analysis, account), std::optional(judge_peak(analysis, account)),
        judge_waste(analysis.trace, account), judge_pages(analysis, account),
        judge_cycle_count(analysis)}) {
    if (finding) account.findings.push_back(*finding);
  }
  std::stable_sort(account.findings.begin(), account.findings.end(),
                   [](auto& a, auto& b) { return a.tone < b.tone; });
  return account;
}

}  // namespace tenure::detail
