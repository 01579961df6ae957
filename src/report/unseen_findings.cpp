#include "report/unseen_findings.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace tenure::detail {
namespace {

std::size_t rise(std::size_t before, std::size_t after) { return after - std::min(after, before); }

/// Empty if there are too few. The first cycles load code, and the last may include the program's
/// end.
std::span<const CycleFigures> warm_figures(const Trace& trace) {
  if (trace.figures.size() < 4) return {};
  return std::span(trace.figures).subspan(1, trace.figures.size() - 2);
}

/// The latest figures, with the heap as it was at each end of the warm cycles.
CycleFigures with_warm_heap(const Trace& trace, std::span<const CycleFigures> warm) {
  CycleFigures now = trace.figures.back();
  now.heap_bytes = warm.back().heap_bytes;
  if (now.warm_heap_bytes == 0) now.warm_heap_bytes = warm.front().heap_bytes;
  return now;
}

/// Whether most of its growth came at once, as from an import, and not cycle after cycle.
bool has_jumped(std::span<const CycleFigures> figures, std::size_t growth) {
  return std::adjacent_find(figures.begin(), figures.end(), [&](auto& before, auto& after) {
           return rise(before.heap_bytes, after.heap_bytes) > growth / 2;
         }) != figures.end();
}

std::optional<Finding> judge_heap_without_a_loop(const Trace& trace) {
  if (trace.figures.empty()) return std::nullopt;
  const std::size_t growth = trace.figures.back().outside_growth_bytes;
  if (growth < kAlarmingBytes) return std::nullopt;
  return Finding{
      "heap", Finding::Tone::Note,
      fmt::format("The process grew by {} outside the workspace.", format_bytes(growth)),
      "That is Python's objects, native code's memory, and imports since the first block. Without "
      "a loop, a leak there cannot be told from setting up."};
}

}  // namespace

std::optional<Finding> judge_recorded_heap(const Analysis& analysis) {
  const std::span<const CycleFigures> warm = warm_figures(analysis.trace);
  if (warm.empty()) return judge_heap_without_a_loop(analysis.trace);
  const CycleFigures now = with_warm_heap(analysis.trace, warm);
  std::optional<Finding> finding = judge_heap(now);
  if (finding && has_jumped(warm, now.heap_bytes - now.warm_heap_bytes)) {
    finding->tone = Finding::Tone::Note;
  }
  return finding;
}

std::optional<Finding> judge_shared_memory(const Analysis& analysis) {
  const std::span<const CycleFigures> warm = warm_figures(analysis.trace);
  if (warm.empty()) return std::nullopt;
  // Batches come and go, so the least of the later half is set against the most of the earlier.
  const auto middle = warm.begin() + static_cast<std::ptrdiff_t>(warm.size() / 2);
  const auto bytes = &CycleFigures::shared_bytes;
  const bool keeps_rising = std::ranges::min_element(middle, warm.end(), {}, bytes)->shared_bytes >
                            std::ranges::max_element(warm.begin(), middle, {}, bytes)->shared_bytes;
  const std::size_t growth = rise(warm.front().shared_bytes, warm.back().shared_bytes);
  if (!keeps_rising || growth < kAlarmingBytes) return std::nullopt;
  return Finding{
      "shared", Finding::Tone::Note,
      fmt::format("Shared memory outside the workspace has grown by {} in {} cycles.",
                  format_bytes(growth), warm.back().cycle - warm.front().cycle),
      "Batches from DataLoader workers lie there, so look for a list that keeps them, or "
      "slices of them. Reading through a shared data set looks the same, and is no leak."};
}

std::optional<Finding> judge_children(const Analysis& analysis) {
  if (analysis.trace.figures.empty()) return std::nullopt;
  const CycleFigures& now = analysis.trace.figures.back();
  if (now.child_processes == 0) return std::nullopt;
  std::string detail = now.child_bytes == 0
                           ? "Their memory could not be measured"
                           : fmt::format("{} of them held at least {} that no other process shared",
                                         now.child_processes, format_bytes(now.child_bytes));
  detail +=
      ", and a leak there would not show here. `tenure run --record` names its line in any "
      "process.";
  return Finding{"children", Finding::Tone::Note, "Child processes ran, and were not recorded.",
                 std::move(detail)};
}

std::optional<Finding> judge_cycle_count(const Analysis& analysis) {
  const std::size_t cycles = analysis.timeline.cycles.size();
  if (cycles >= kCyclesToSeeGrowth || analysis.trace.allocator.lacks_history != 0)
    return std::nullopt;
  const char* const remedy =
      analysis.trace.figures.empty()
          ? "A profile has a cycle for each active step of its schedule, a snapshot for each step "
            "of an optimizer, and a CSV file has them in its `cycle` column."
          : "Run the loop for longer, or mark its iterations yourself: make a workspace with "
            "`record`, and enter it once for each.";
  return Finding{
      "loop", Finding::Tone::Note,
      cycles < 2
          ? "No loop was found, so growth could not be judged."
          : fmt::format("Only {} cycles have blocks, so growth could not be judged.", cycles),
      fmt::format("That takes {} cycles, and a leak would go unnoticed here. {}",
                  kCyclesToSeeGrowth, remedy)};
}

std::string limits_of_all_clear(const Analysis& analysis) {
  const std::span<const CycleFigures> warm = warm_figures(analysis.trace);
  if (warm.empty()) return " The trace says nothing of the process's other memory.";
  const CycleFigures now = with_warm_heap(analysis.trace, warm);
  constexpr std::size_t kLeastBytes = std::size_t{1} << 20;
  std::string text;
  if (const std::size_t growth = rise(now.warm_heap_bytes, now.heap_bytes); growth >= kLeastBytes) {
    text = fmt::format(" Outside the workspace, the heap grew by {}.", format_bytes(growth));
  }
  if (now.child_processes != 0) text += " This does not cover the child processes.";
  return text;
}

}  // namespace tenure::detail
