#include "workspace/recording/recorder.hpp"

#include <algorithm>
#include <limits>
#include <mutex>
#include <new>
#include <utility>

#include "base/align.hpp"
#include "trace/passes.hpp"
#include "workspace/recording/offsets.hpp"

namespace tenure::detail {

Recorder::Recorder() : origins_{{Names(), 0}} {
  freed_.reserve(kMostFreedRows);  // so that freeing a block never allocates
}

void Recorder::made(const void* block, std::size_t bytes, PlacementCost cost,
                    std::optional<Origin> origin) noexcept try {
  const std::lock_guard guard(lock_);
  live_[block] = {.lower = clock_,
                  .cycle = cycle_,
                  .size = bytes,
                  .address = address_of(block),
                  .cost = cost,
                  .origin = origin ? *origin : origin_of(this_thread_tag()),
                  .is_saved = origin.has_value()};
  // Filling a block takes time in proportion to its size. This clock gives a page the same look as
  // a real one would, and gives it on every run.
  constexpr std::size_t kBytesPerTick = std::size_t{64} << 10;
  clock_ += static_cast<std::int64_t>(1 + bytes / kBytesPerTick);
} catch (const std::bad_alloc&) {
  return;
}

void Recorder::freed(const void* block) noexcept {
  const std::lock_guard guard(lock_);
  const auto found = live_.find(block);
  if (found == live_.end()) return;
  if (this_thread_tag().array_type == kBackward) found->second.is_saved = true;
  retire(found->second);
  live_.erase(found);
}

void Recorder::freed_all() noexcept {
  const std::lock_guard guard(lock_);
  for (const auto& [block, row] : live_) retire(row);
  live_.clear();
}

Recorder::Origin Recorder::saved(const void* block) noexcept {
  const std::lock_guard guard(lock_);
  const auto found = live_.find(block);
  if (found == live_.end()) return 0;
  found->second.is_saved = true;
  return found->second.origin;
}

void Recorder::end_cycle(const CycleFigures& totals) noexcept {
  const std::lock_guard guard(lock_);
  ended_[static_cast<std::size_t>(cycle_ % kCycles)] = running_cycle(totals);
  earlier_totals_ = totals;
  ++cycle_;
  cycle_start_ = ++clock_;
}

Trace Recorder::trace(const CycleFigures& totals) {
  std::unique_lock guard(lock_);
  const std::vector<Cycle> cycles = recent_cycles(totals);
  std::vector<Row> rows;
  std::copy_if(freed_.begin(), freed_.end(), std::back_inserter(rows),
               [&](const Row& row) { return row.upper >= cycles.front().start; });
  for (const auto& [block, row] : live_) rows.emplace_back(row).upper = clock_ + 1;
  std::vector<Names> names(origins_.size());
  for (const auto& [text, origin] : origins_) names[origin] = text;
  guard.unlock();

  std::sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.lower < b.lower; });
  Trace trace;
  for (const Row& row : rows) {
    Block& block = trace.blocks.emplace_back(Block{row.lower, row.upper, row.size});
    if (!row.cost.is_spilled) block.offset = row.address;
    const auto& [label, type] = names[row.origin];
    const bool is_saved = row.is_saved && (type.empty() || type == kForward);
    trace.cycles.push_back(row.cycle);
    trace.labels.push_back(label);
    trace.array_types.emplace_back(is_saved ? kSavedForBackward : std::string_view(type));
    trace.pages_committed.push_back(row.cost.pages_committed);
    trace.pages_moved.push_back(row.cost.pages_moved);
  }
  addresses_to_offsets(trace.blocks);
  for (const Cycle& cycle : cycles) {
    if (std::binary_search(trace.cycles.begin(), trace.cycles.end(), cycle.figures.cycle)) {
      trace.figures.push_back(cycle.figures);
    }
  }
  return trace;
}

std::size_t Recorder::heap_bytes() noexcept {
  const std::lock_guard guard(lock_);
  return (freed_.size() + 2 * live_.size()) * sizeof(Row);
}

Recorder::Origin Recorder::origin_of(const BlockTag& tag) {
  const auto found = origins_.find(ByNames::Views(tag.label, tag.array_type));
  if (found != origins_.end()) return found->second;
  if (origins_.size() > std::numeric_limits<Origin>::max()) return 0;
  const auto origin = static_cast<Origin>(origins_.size());
  origins_.emplace(Names(tag.label, tag.array_type), origin);
  return origin;
}

void Recorder::retire(Row row) noexcept {
  row.upper = clock_;
  if (freed_.size() < kMostFreedRows) return freed_.push_back(row);
  forgotten_until_ = std::exchange(freed_[oldest_freed_], row).upper;
  oldest_freed_ = (oldest_freed_ + 1) % kMostFreedRows;
}

Recorder::Cycle Recorder::running_cycle(CycleFigures totals) const noexcept {
  totals.cycle = cycle_;
  for (const auto field : {&CycleFigures::written_bytes, &CycleFigures::waited_microseconds}) {
    totals.*field -= std::min(totals.*field, earlier_totals_.*field);  // threads end out of order
  }
  return {cycle_start_, totals};
}

/// Those whose blocks are all still known, but at least the last that ended, and the running one.
std::vector<Recorder::Cycle> Recorder::recent_cycles(const CycleFigures& totals) const {
  std::vector<Cycle> cycles;
  for (std::int64_t number = std::max<std::int64_t>(cycle_ - kCycles, 0); number < cycle_;
       ++number) {
    const Cycle& cycle = ended_[static_cast<std::size_t>(number % kCycles)];
    const bool is_whole = forgotten_until_ == 0 || cycle.start > forgotten_until_;
    if (is_whole || number + 1 == cycle_) cycles.push_back(cycle);
  }
  cycles.push_back(running_cycle(totals));
  return cycles;
}

}  // namespace tenure::detail
