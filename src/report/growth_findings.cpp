#include "report/growth_findings.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>

#include "report/unseen_findings.hpp"

namespace tenure::detail {
namespace {

/// In the order of the causes that are leaks.
constexpr auto kExplanations = std::to_array<Explanation>({
    {", in a retained autograd graph",
     "A tensor that has a grad_fn keeps all that its backward would need. Run code that needs no "
     "gradients under torch.no_grad(), and keep loss.item() or output.detach() instead of such a "
     "tensor."},
    {", in large blocks that small views pin",
     "A slice keeps the whole block that it was cut from. Keep a .clone() of the slice instead, or "
     "a .copy() in NumPy."},
    {", in kept outputs",
     "A list or another container collects them. Reduce them as you go, write them to disk, or "
     "keep only the latest, in a deque with a maxlen."},
    {", in a growing cache",
     "It gains entries, or is replaced by a longer copy. Give the cache a bound and evict the "
     "oldest, or clear it when its work is done."},
    {"",
     "Look for a list that keeps results, such as a loss with its graph or a slice of a larger "
     "block. If it is a cache, give it a bound."},
});

/// A sentence that lists the first few lines of these origins other than `named`, or none.
std::string list_lines(const Analysis& analysis, const std::vector<std::size_t>& origins,
                       std::string_view lead, std::string_view named = "") {
  constexpr std::size_t kMostLines = 3;
  std::vector<std::string> lines;
  for (const std::size_t number : origins) {
    const Analysis::Origin& origin = analysis.origins[number];
    if (origin.source_line.empty() || origin.source_line == named) continue;
    const std::string line = origin.quoted_line();
    if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(line);
    if (lines.size() == kMostLines) break;
  }
  return lines.empty() ? "" : fmt::format("{} {}. ", lead, fmt::join(lines, ", and at "));
}

std::string makers_of(const Analysis& analysis, const Growth& growth) {
  Analysis::Origin largest = analysis.origins[growth.origins.front()];
  if (growth.cause != Cause::Graph) {
    return largest.blame("The largest part is made") +
           list_lines(analysis, growth.origins, "More is made at", largest.source_line);
  }
  // The cure lies where the output is made, however many layers its graph has.
  const std::string outputs =
      list_lines(analysis, growth.outputs,
                 growth.outputs.size() == 1 ? "It is kept through a tensor that is made at"
                                            : "It can be reached from tensors that are made at");
  if (!outputs.empty() && outputs.find(largest.quoted_line()) != std::string::npos) {
    largest.source_line = "";
  }
  return outputs + largest.blame("The largest part is made");
}

std::string headline_of(std::size_t growth_bytes, std::string_view where) {
  return fmt::format("Memory keeps growing, by {} a cycle{}.", format_bytes(growth_bytes), where);
}

Finding finding_of(const Analysis& analysis, const Growth& growth) {
  const Explanation& explanation = explanation_of(growth.cause);
  // This little may be a logged number, or a loss whose graph is on the heap.
  const bool is_doubtful =
      growth.cause == Cause::Unknown && growth.growth_bytes < kSlightGrowthBytes;
  return {"growth", is_doubtful ? Finding::Tone::Note : Finding::Tone::Warning,
          headline_of(growth.growth_bytes, explanation.where),
          makers_of(analysis, growth).append(explanation.remedy), key_of(growth.cause)};
}

std::string remark_on_harmless(const Analysis& analysis, const Growth& growth) {
  const char* const fate = growth.cause == Cause::Temporary ? "was freed in the end"
                           : growth.cause == Cause::Filling ? "has a bound"
                           : growth.cause == Cause::Stopped ? "has stopped, but was not freed"
                                                            : "is too little to matter";
  const std::string maker = analysis.origins[growth.origins.front()].maker();
  return fmt::format("What piled up by {} a cycle{} {}.", format_bytes(growth.growth_bytes),
                     maker.empty() ? "" : ", made " + maker + ",", fate);
}

Finding steady_finding(const Analysis& analysis) {
  std::vector<std::string> remarks;
  remarks.reserve(analysis.growth.size());
  for (const Growth& growth : analysis.growth) {
    remarks.push_back(remark_on_harmless(analysis, growth));
  }
  if (remarks.empty()) {
    const std::size_t outlived = analysis.outlived_bytes.back();
    remarks.push_back(outlived == 0 ? "Every block is freed within its cycle."
                                    : fmt::format("{} outlives its cycle, and does not pile up.",
                                                  format_bytes(outlived)));
  }
  return {"steady", Finding::Tone::Good,
          fmt::format("Nothing in the {} keeps growing.",
                      analysis.trace.figures.empty() ? "trace" : "workspace"),
          fmt::format("{}{}", fmt::join(remarks, " "), limits_of_all_clear(analysis))};
}

/// Under a budget, what leaks may lie on disk, where it has no rows. The last cycle may be partial.
std::size_t growth_with_disk(const std::vector<CycleFigures>& figures) {
  if (figures.size() < kCyclesToSeeGrowth) return 0;
  const auto last = figures.end() - 2;
  const std::size_t cycles = std::max<std::size_t>(figures.size() / 2, 3);
  const auto first = last - static_cast<std::ptrdiff_t>(cycles);
  const auto stalls = [](auto& before, auto& after) {
    return after.live_bytes <= before.live_bytes;
  };
  if (last->on_disk_bytes == 0 || std::adjacent_find(first, last + 1, stalls) != last + 1) return 0;
  return (last->live_bytes - first->live_bytes) / cycles;
}

}  // namespace

const Explanation& explanation_of(Cause leak) {
  return kExplanations.at(static_cast<std::size_t>(leak));
}

std::vector<Finding> judge_growth(const Analysis& analysis) {
  if (analysis.timeline.cycles.size() < kCyclesToSeeGrowth) return {};
  std::vector<Finding> findings;
  std::size_t growth_in_ram = 0;
  for (const Growth& growth : analysis.growth) {
    growth_in_ram += growth.growth_bytes;
    if (is_leak(growth.cause)) findings.push_back(finding_of(analysis, growth));
  }
  if (const std::size_t growth = growth_with_disk(analysis.trace.figures); growth > growth_in_ram) {
    findings.insert(findings.begin(),
                    {"growth", Finding::Tone::Warning, headline_of(growth, ""),
                     "It goes to disk, so record without a ram_budget to see who makes it.",
                     key_of(Cause::Unknown)});
  }
  if (findings.empty()) findings.push_back(steady_finding(analysis));
  return findings;
}

}  // namespace tenure::detail
