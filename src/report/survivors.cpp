#include "report/survivors.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>

#include "report/trend.hpp"
#include "trace/holders.hpp"
#include "trace/passes.hpp"

namespace tenure::detail {
namespace {

/// The blocks of one piece of code. That can be two origins, because a block turns out to be saved
/// for backward only once it is freed.
struct Series {
  std::vector<std::size_t> origins;  // the largest survivor first
  std::map<std::size_t, Change> changes;
  std::size_t bytes_at_end = 0;
  bool frees_old_blocks = false;

  // These are of the blocks that are live when the last cycle starts.
  std::size_t bytes = 0;
  std::size_t saved_bytes = 0;
  std::array<std::size_t, kHolderNames.size()> bytes_by_holder = {};
  Births births;  // without those of the cycle before the last

  std::size_t growth_bytes = 0;
  bool is_replaced = false;  // it grows by swapping a block for a larger one
  bool has_stopped = false;
  Cause cause = Cause::Unknown;

  [[nodiscard]] bool is_freed_at_end() const { return bytes_at_end < bytes / 2; }
  [[nodiscard]] std::size_t held_by(Holder holder) const {
    return bytes_by_holder[static_cast<std::size_t>(holder)];
  }
  /// Of most of the bytes that have one.
  [[nodiscard]] Holder holder() const {
    const auto* const most = std::max_element(bytes_by_holder.begin() + 1, bytes_by_holder.end());
    return *most != 0 ? static_cast<Holder>(most - bytes_by_holder.begin()) : Holder::Unknown;
  }
};

Holder holder_in(const Trace& trace, std::size_t row) {
  return trace.holders.empty() ? Holder::Unknown : holder_named(trace.holders[row]);
}

/// Returns the index of each origin's series.
std::vector<std::size_t> number_series(const Analysis& analysis, std::vector<Series>& all) {
  std::map<Analysis::Origin, std::size_t> numbers;
  std::vector<std::size_t> series_of_origin;
  for (Analysis::Origin key : analysis.origins) {
    if (key.array_type == kForward || key.array_type == kSavedForBackward) key.array_type = "";
    const std::size_t number = numbers.try_emplace(key, numbers.size()).first->second;
    all.resize(numbers.size());
    all[number].origins.push_back(series_of_origin.size());
    series_of_origin.push_back(number);
  }
  return series_of_origin;
}

/// A recording has the survivors of all cycles from 0. Any other trace starts with its own first.
std::optional<std::uint64_t> cycles_into_run(const Analysis& analysis, std::int64_t cycle) {
  const std::int64_t start =
      analysis.trace.figures.empty() ? analysis.timeline.cycles.front().number : 0;
  if (cycle < start) return std::nullopt;
  return static_cast<std::uint64_t>(cycle) - static_cast<std::uint64_t>(start);
}

void add_survivor(const Analysis& analysis, std::size_t row, Series& series) {
  const Trace& trace = analysis.trace;
  const std::size_t bytes = trace.blocks[row].size;
  series.bytes += bytes;
  const Analysis::Origin& origin = analysis.origins[analysis.origin_of_row[row]];
  if (origin.array_type == kSavedForBackward) series.saved_bytes += bytes;
  if (const Holder holder = holder_in(trace, row); holder != Holder::GraphVariable) {
    series.bytes_by_holder[static_cast<std::size_t>(holder)] += bytes;
  }
  const std::optional<std::uint64_t> birth = cycles_into_run(analysis, trace.cycles[row]);
  const std::optional<std::uint64_t> now =
      cycles_into_run(analysis, analysis.timeline.cycles.back().number);
  if (birth && now && *birth < *now && *birth + 1 < *now) series.births[*birth] += bytes;
}

/// Also adds each origin's survivors to `shares`.
std::vector<Series> gather_series(const Analysis& analysis, std::vector<Share>& shares) {
  const Trace& trace = analysis.trace;
  const Timeline& timeline = analysis.timeline;
  const std::size_t last = timeline.cycles.size() - 1;
  const auto cycle_at = [&](std::int64_t tick) {
    return std::max<std::size_t>(timeline.cycles_until(tick), 1) - 1;
  };
  std::vector<Series> all;
  const std::vector<std::size_t> series_of_origin = number_series(analysis, all);
  for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
    const Block& block = trace.blocks[row];
    if (block.lower == block.upper) continue;
    Share& share = shares[analysis.origin_of_row[row]];
    Series& series = all[series_of_origin[analysis.origin_of_row[row]]];
    if (trace.live_at_end.empty() ? block.upper == timeline.end : trace.live_at_end[row]) {
      series.bytes_at_end += block.size;
    }
    const std::size_t made = cycle_at(block.lower);
    const std::size_t freed = cycle_at(block.upper - 1);
    const std::int64_t first_number = timeline.cycles.front().number;
    const bool is_older = trace.cycles[row] < first_number && trace.cycles[row] + 1 < first_number;
    if (freed != last && (is_older || freed > made + 2)) series.frees_old_blocks = true;
    if (made == freed) continue;
    for (const auto& [cycle, sign] : {std::pair{made, 1}, {freed, -1}}) {
      if (cycle == last) continue;
      series.changes[cycle].blocks += sign;
      series.changes[cycle].bytes += sign * static_cast<std::int64_t>(block.size);
    }
    if (freed != last) continue;
    ++share.blocks;
    share.bytes += block.size;
    add_survivor(analysis, row, series);
  }
  for (Series& series : all) {
    std::stable_sort(series.origins.begin(), series.origins.end(),
                     [&](auto a, auto b) { return shares[a].bytes > shares[b].bytes; });
  }
  return all;
}

void measure_growth(const Analysis& analysis, Series& series) {
  const std::vector<Timeline::Cycle>& cycles = analysis.timeline.cycles;
  // A leak adds blocks. A cache may instead swap one for a larger, but so does chance when shapes
  // vary, so that takes more evidence.
  series.growth_bytes = growth_of(series.changes, cycles.size() - 1, &Change::blocks, 3);
  if (series.growth_bytes != 0) return;
  series.growth_bytes = growth_of(series.changes, cycles.size() - 1, &Change::bytes, 5);
  series.is_replaced = series.growth_bytes != 0;
  if (series.is_replaced || series.frees_old_blocks) return;
  series.growth_bytes = growth_of(series.births);
  series.has_stopped = stopped_long_before(
      cycles_into_run(analysis, cycles.back().number).value_or(0), series.births);
}

Cause cause_of(const Series& series) {
  const Holder holder = series.holder();
  if (holder == Holder::Bounded) return Cause::Filling;
  if (series.is_replaced) return Cause::Cache;
  switch (holder) {
    case Holder::Graph:
    case Holder::GraphOutput:
      return Cause::Graph;
    case Holder::View:
      return Cause::View;
    case Holder::Mapping:
      return Cause::Cache;
    case Holder::Variable:  // the cells of a notebook call one function, and name each result
      return Cause::Filling;
    case Holder::Container:
      return Cause::Kept;
    default:
      return Cause::Unknown;
  }
}

/// Where nothing has seen the holders, results of many operators that pile up together are taken
/// for a graph. Whatever else is unexplained beside a graph is taken for the inputs that it keeps.
void infer_graph(const Analysis& analysis, std::vector<Series>& growing) {
  const auto is_unexplained_activation = [&](const Series& series) {
    const std::string_view type = analysis.origins[series.origins.front()].array_type;
    return series.cause == Cause::Unknown && (type == kForward || type == kSavedForBackward);
  };
  const auto is_graph = [](const Series& series) { return series.cause == Cause::Graph; };
  if (std::none_of(growing.begin(), growing.end(), is_graph) &&
      std::count_if(growing.begin(), growing.end(), is_unexplained_activation) < 3) {
    return;
  }
  for (Series& series : growing) {
    if (series.cause == Cause::Unknown) series.cause = Cause::Graph;
  }
}

/// Nobody means to keep these, for however short a time.
bool is_mistake(Cause cause) { return cause == Cause::Graph || cause == Cause::View; }

/// What is freed in the last cycle may be a leak all the same, in a function that has returned. It
/// is not if it is a generation's cache, if backward has used it, or if it holds the results of a
/// late phase, such as an evaluation.
bool has_served_its_purpose(const Series& series) {
  if (!series.is_freed_at_end()) return false;
  if (series.is_replaced || series.saved_bytes > series.bytes / 2) return true;
  return !is_mistake(series.cause) && began_late(series.births);
}

void excuse_harmless(std::vector<Series>& growing) {
  std::size_t temporary_bytes = 0;
  for (Series& series : growing) {
    if (series.cause == Cause::Filling) continue;
    if (has_served_its_purpose(series)) {
      series.cause = Cause::Temporary;
      temporary_bytes += series.growth_bytes;
    } else if (series.has_stopped && !is_mistake(series.cause)) {
      series.cause = Cause::Stopped;
    }
  }
  std::map<Cause, std::size_t> totals;
  for (Series& series : growing) {
    // A little grows along with those: the tokens of a generation, the losses of an accumulation.
    const bool is_companion = series.is_replaced || series.is_freed_at_end();
    if (is_companion && is_leak(series.cause) && series.growth_bytes < temporary_bytes / 100) {
      series.cause = series.is_freed_at_end() ? Cause::Temporary : Cause::Slight;
    }
    totals[series.cause] += series.growth_bytes;
  }
  // However little of a graph shows here, its nodes take more on the heap.
  for (Series& series : growing) {
    const bool is_plain = series.cause == Cause::Kept || series.cause == Cause::Cache;
    if (is_plain && totals[series.cause] < kSlightGrowthBytes) series.cause = Cause::Slight;
  }
}

std::vector<Growth> group_by_cause(std::vector<Series> growing) {
  std::stable_sort(growing.begin(), growing.end(),
                   [](auto& a, auto& b) { return a.growth_bytes > b.growth_bytes; });
  std::vector<Growth> groups;
  for (const Series& series : growing) {
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const Growth& other) { return other.cause == series.cause; });
    if (group == groups.end()) group = groups.insert(groups.end(), Growth{series.cause});
    group->growth_bytes += series.growth_bytes;
    group->origins.push_back(series.origins.front());
    if (series.held_by(Holder::GraphOutput) != 0) group->outputs.push_back(series.origins.front());
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](auto& a, auto& b) { return a.growth_bytes > b.growth_bytes; });
  return groups;
}

/// The one that is made last comes first, because it is made of the others.
std::vector<std::size_t> graph_variables_of(const Analysis& analysis) {
  std::vector<std::size_t> origins;
  for (std::size_t row = analysis.trace.holders.size(); row-- > 0;) {
    if (holder_in(analysis.trace, row) != Holder::GraphVariable) continue;
    origins.push_back(analysis.origin_of_row[row]);
  }
  return origins;
}

}  // namespace

void find_survivors(Analysis& analysis) {
  if (analysis.timeline.cycles.size() < 2) return;
  std::vector<Share> shares(analysis.origins.size());
  std::vector<Series> growing;
  analysis.outlived_bytes.resize(analysis.timeline.cycles.size() - 1);
  for (Series& series : gather_series(analysis, shares)) {
    for (const auto& [cycle, change] : series.changes) {  // a fall wraps, and the sum wraps back
      analysis.outlived_bytes[cycle] += static_cast<std::size_t>(change.bytes);
    }
    measure_growth(analysis, series);
    if (series.growth_bytes == 0) continue;
    series.cause = cause_of(series);
    growing.push_back(std::move(series));
  }
  std::partial_sum(analysis.outlived_bytes.begin(), analysis.outlived_bytes.end(),
                   analysis.outlived_bytes.begin());

  infer_graph(analysis, growing);
  excuse_harmless(growing);
  for (const Series& series : growing) {
    if (is_leak(series.cause)) shares[series.origins.front()].growth_bytes = series.growth_bytes;
    for (const std::size_t origin : series.origins) shares[origin].cause = series.cause;
  }
  analysis.growth = group_by_cause(std::move(growing));
  for (Growth& growth : analysis.growth) {
    if (growth.cause != Cause::Graph || !growth.outputs.empty()) continue;
    growth.outputs = graph_variables_of(analysis);
  }
  analysis.survivors = ranked(std::move(shares), [](const Share& share) {
    return std::tuple(share.growth_bytes, share.bytes);
  });
}

}  // namespace tenure::detail
