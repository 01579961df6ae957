#include "job/rises.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "base/align.hpp"
#include "job/breakdown.hpp"
#include "report/trend.hpp"

namespace tenure::detail::job {
namespace {

using journal::in_bytes;
using journal::SiteRecord;
using Sites = std::vector<const SiteRecord*>;

constexpr std::size_t kLeastRises = 4;
/// Less is a few samples.
constexpr std::size_t kLeastPileBytes = std::size_t{2} << 20;

/// Floors waver, with sampling and with a loop's temporaries, so slight changes are left out.
std::map<std::size_t, Change> changes_in(std::span<const std::size_t> floors) {
  const std::size_t highest = std::ranges::max(floors);
  std::map<std::size_t, Change> changes;
  const std::size_t slight = highest / 64;
  std::size_t level = 0;
  std::size_t high = 0;
  for (std::size_t window = 0; window < floors.size(); ++window) {
    std::size_t floor = floors[window];
    // An epoch that ends slightly higher than the last has not passed it.
    if (floor <= high + slight) floor = std::min(floor, high);
    if (floor <= level + slight && floor + std::max(level / 4, highest / 16) >= level) continue;
    high = std::max(high, floor);
    changes[window].bytes = static_cast<std::int64_t>(floor - level);
    level = floor;
  }
  return changes;
}

/// A stall keeps a temporary live through a window or two. Its end would be taken for the end of a
/// pile, so such a spike is cut off where the floors go on from what they were before it.
void cut_spikes(std::span<std::size_t> floors) {
  for (const std::size_t width : {1, 2}) {
    for (std::size_t first = 1; first + width < floors.size(); ++first) {
      const std::size_t before = floors[first - 1];
      const std::size_t after = floors[first + width];
      if (after < before / 4 * 3) continue;
      for (std::size_t& floor : floors.subspan(first, width))
        floor = std::min(floor, std::max(before, after));
    }
  }
}

bool has_exited(const Process& process) { return process.header().ending == journal::Ending::Exit; }

std::optional<Rise> rise_at(const Process& process, const Sites& sites) {
  std::vector<std::size_t> floors(sites.front()->floors.count);
  for (const SiteRecord* const site : sites) {
    for (std::size_t window = 0; window < std::min<std::size_t>(floors.size(), site->floors.count);
         ++window)
      floors[window] += in_bytes(site->floors.values[window]);
  }
  const std::optional<Rise> rise =
      rise_of(std::move(floors), sites.front()->floors.window_ms(), has_exited(process));
  return rise && rise->bytes >= kLeastPileBytes ? rise : std::nullopt;
}

std::size_t highest_floor_of(const SiteRecord* site) {
  return site->floors.count != 0 ? in_bytes(std::ranges::max(site->floors.windows())) : 0;
}

journal::Kind main_kind_of(const Sites& sites) {
  BytesByKind bytes;
  for (const SiteRecord* const site : sites) bytes.add(site->kind, highest_floor_of(site));
  return bytes.largest();
}

/// Whether its few blocks are replaced by ever longer ones.
bool is_lengthening(const Process& process, const SiteRecord& site) {
  const std::size_t blocks = std::max(site.at_peak(process.header()).blocks, site.live.blocks);
  return site.lengthenings > kLeastRises &&
         less(site.longest_block_bytes, site.first_block_bytes) >=
             highest_floor_of(&site) / 4 / std::max<std::size_t>(blocks, 1) &&
         site.lengthenings >= blocks / 8;
}

/// Nothing tells what holds the blocks, so it goes by what the line does.
Cause cause_of(const Pile& pile, const SiteRecord& largest, std::string_view code) {
  constexpr auto kCollecting = std::to_array<std::string_view>(
      {".append(", ".extend(", "+=", "push_back(", "emplace_back("});
  constexpr auto kCaching = std::to_array<std::string_view>({"] = ", "setdefault(", "cache"});
  const auto is_in_code = [&](std::string_view word) { return code.find(word) != code.npos; };
  if (pile.rise.has_stopped) return Cause::Stopped;
  if (std::ranges::any_of(kCollecting, is_in_code)) return Cause::Kept;
  if (is_lengthening(*pile.process, largest))
    return pile.rise.was_freed ? Cause::Temporary : Cause::Cache;
  return std::ranges::any_of(kCaching, is_in_code) ? Cause::Cache : Cause::Unknown;
}

/// Kept outputs come from one operator of a model, and a kept graph from several.
void mark_graph(const StackTree& stacks, const Process& process, const Sites& sites,
                bool has_run_out, std::span<Pile> piles) {
  std::set<std::size_t> makers;
  std::set<std::size_t> lines;
  for (const SiteRecord* const site : sites) {
    const StackTree::Node& node = stacks.node(site->node);
    if (!node.is_in_module || is_lengthening(process, *site)) continue;
    if (const auto rise = rise_at(process, {site}); rise && (!rise->has_stopped || has_run_out))
      makers.insert(node.maker), lines.insert(node.line);
  }
  for (Pile& pile : piles) {
    if (makers.size() > 1 && is_leak(pile.cause) && lines.contains(pile.place))
      pile.cause = Cause::Graph;
  }
}

/// Before the kernel kills, a job crawls for a while, as even its code is evicted.
bool has_stalled_at_limit(const Process& process, const Rise& rise) {
  const journal::Header& header = process.header();
  const std::size_t window = rise.stopped_at / header.samples.window_ms();
  const journal::Sample& then =
      window < header.samples.count ? header.samples.values[window] : header.latest;
  return in_bytes(then.job) >= header.limit_bytes / 10 * 9;
}

std::vector<Pile> piles_in(const StackTree& stacks, const Process& process, bool has_run_out) {
  Sites all;
  for (const SiteRecord& site : process.journal.sites) {
    if (!stacks.node(site.node).is_in_import && highest_floor_of(&site) != 0) all.push_back(&site);
  }
  std::vector<Pile> piles;
  Sites rest = all;
  // What is too little at each line can add up in a function that they all call, or in the process.
  for (const auto key :
       {&StackTree::Node::line, &StackTree::Node::maker, decltype(&StackTree::Node::line)()}) {
    std::map<std::size_t, Sites> by_place;
    for (const SiteRecord* const site : std::exchange(rest, {}))
      by_place[key != nullptr ? stacks.node(site->node).*key : 0].push_back(site);
    for (const auto& [place, sites] : by_place) {
      const std::optional<Rise> rise = rise_at(process, sites);
      const SiteRecord& largest = *std::ranges::max(sites, {}, highest_floor_of);
      if (!rise) {
        // One that is large and steady would hide the small ones.
        std::ranges::copy_if(sites, std::back_inserter(rest), [](const SiteRecord* site) {
          return highest_floor_of(site) < kLeastPileBytes;
        });
        continue;
      }
      Pile& pile = piles.emplace_back(Pile{&process, place, stacks.node(largest.node).maker,
                                           main_kind_of(sites), Cause::Unknown, *rise});
      if (has_run_out && has_stalled_at_limit(process, *rise)) pile.rise.has_stopped = false;
      pile.cause = cause_of(pile, largest, stacks.place(place).code);
    }
  }
  mark_graph(stacks, process, all, has_run_out, piles);
  return piles;
}

template <class Measure>
std::optional<Rise> rise_in_samples(const Process& process, Measure measure) {
  constexpr std::size_t kMostWindows = 32;
  const auto& history = process.header().samples;
  const std::size_t stride = history.count / kMostWindows + 1;
  std::vector<std::int64_t> least;
  for (std::size_t index = 0; index < history.count; ++index) {
    if (history.values[index].resident_bytes() == 0) continue;
    const std::int64_t bytes = measure(history.values[index]);
    if (least.size() <= index / stride) least.resize(index / stride + 1, bytes);
    least.back() = std::min(least.back(), bytes);
  }
  if (least.empty()) return std::nullopt;
  // No stack tells what is loaded at the start, so only the last two thirds count.
  const std::int64_t loaded = least[least.size() / 3];
  std::vector<std::size_t> floors(least.size());
  std::ranges::transform(least, floors.begin(), [&](std::int64_t bytes) {
    return std::max<std::int64_t>(bytes - loaded, 0);
  });
  return rise_of(std::move(floors), stride * history.window_ms(), has_exited(process));
}

}  // namespace

std::optional<Rise> rise_of(std::vector<std::size_t> floors, Milliseconds window, bool has_exited) {
  if (floors.size() <= kLeastRises) return std::nullopt;
  cut_spikes(floors);
  Rise rise;
  // A leak is freed too when `main` returns.
  const std::size_t highest = std::ranges::max(floors);
  const std::size_t shortest = floors.size() / 4 * 3;
  while (has_exited && floors.size() > shortest && floors.back() < highest / 4 * 3)
    floors.pop_back(), rise.was_freed = true;

  const std::map<std::size_t, Change> changes = changes_in(floors);
  if (changes.empty()) return std::nullopt;
  const std::size_t last = changes.rbegin()->first;
  std::size_t per_window = growth_of(changes, floors.size(), &Change::bytes, kLeastRises);
  rise.has_stopped = per_window == 0;
  if (rise.has_stopped) per_window = growth_of(changes, last + 1, &Change::bytes, kLeastRises);
  if (per_window == 0) return std::nullopt;
  for (auto change = changes.rbegin();
       change != changes.rend() && change->second.bytes > 0 && change->first != 0; ++change)
    rise.bytes += change->second.bytes;
  rise.bytes_per_second = 1000 * static_cast<double>(per_window) / static_cast<double>(window);
  rise.stopped_at = (last + 1) * window;
  return rise;
}

std::vector<Pile> piles_of(const Job& job) {
  const bool has_run_out = std::ranges::any_of(job.processes, &Process::has_run_out);
  std::vector<Pile> piles;
  for (const Process& process : job.processes)
    std::ranges::copy(piles_in(job.stacks, process, has_run_out), std::back_inserter(piles));
  std::ranges::stable_sort(piles, std::greater(), [](const Pile& pile) { return pile.rise.bytes; });
  return piles;
}

/// A forked child's size does not change when it copies a page, but its share of that page does.
std::optional<Rise> unexplained_rise_of(const Process& process) {
  return rise_in_samples(process, [&](const journal::Sample& sample) {
    const std::size_t others = process.header().is_forked != 0 ? in_bytes(sample.others) : 0;
    return static_cast<std::int64_t>(
        less(in_bytes(sample.anonymous), in_bytes(sample.recorded) + in_bytes(sample.spare)) -
        others);
  });
}

std::optional<Rise> shared_rise_of(const Process& process) {
  return rise_in_samples(process, [](const journal::Sample& sample) {
    return static_cast<std::int64_t>(in_bytes(sample.shared));
  });
}

bool has_rested_since(const Process& process, Milliseconds time) {
  const auto& history = process.header().samples;
  const std::size_t window = time / history.window_ms();
  if (window >= history.count) return false;
  const double before = history.values[window].cpu_centiseconds;
  const double since = process.header().latest.cpu_centiseconds - before;
  return 20 * since * static_cast<double>(time) <
         before * static_cast<double>(less(process.header().updated_ms, time));
}

}  // namespace tenure::detail::job
