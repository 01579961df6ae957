#include "workspace/recording/recorder.hpp"

#include <algorithm>
#include <mutex>
#include <new>
#include <utility>

#include "base/align.hpp"
#include "trace/passes.hpp"
#include "trace/ticks.hpp"
#include "workspace/recording/offsets.hpp"

namespace tenure::detail {

Recorder::Recorder() {
  freed_.reserve(kMostFreedRows);  // so that freeing a block never allocates
}

void Recorder::made(const void* block, std::size_t bytes, PlacementCost cost,
                    std::optional<Origin> origin) noexcept try {
  const SourceLine line = origin ? SourceLine() : this_thread_line();
  outside_.note_block();
  const std::lock_guard guard(lock_);
  live_[block] = {.lower = clock_,
                  .cycle = cycle_,
                  .size = bytes,
                  .address = address_of(block),
                  .pages_committed = cost.pages_committed,
                  .pages_moved = cost.pages_moved,
                  .origin = origin ? *origin : origins_.number_of(this_thread_tag(), line),
                  .is_spilled = cost.is_spilled,
                  .is_saved = origin.has_value()};
  clock_ += ticks_to_make(bytes);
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

void Recorder::survey(Survey when, const std::function<HeldArrays()>& find) {
  const auto start = Throttle::Clock::now();
  const bool is_asked_for = when == Survey::Now;
  std::unique_lock guard(lock_);
  if (!is_asked_for && !looks_.is_affordable(start) && !looks_.have_cycles_doubled(cycle_)) return;
  const std::vector<Origin> piles = unsurveyed_piles();
  looks_.note_done(cycle_, start);
  if (piles.empty()) return;

  // A new pile cannot wait for the end, because a function's lists are gone when it returns.
  const auto is_new = [&](Origin origin) { return !surveyed_origins_.contains(origin); };
  const bool is_urgent =
      surveys_.have_cycles_doubled(cycle_) && std::any_of(piles.begin(), piles.end(), is_new);
  if (!is_asked_for && !is_urgent && !surveys_.is_affordable(start)) return;
  surveyed_origins_.insert(piles.begin(), piles.end());
  guard.unlock();

  note_holders(find());
  guard.lock();
  surveys_.note_done(cycle_, start);
}

void Recorder::end_cycle(const CycleFigures& totals) noexcept {
  outside_.end_cycle();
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
  const std::int64_t end = clock_ + 1;
  for (const auto& [block, row] : live_) rows.emplace_back(row).upper = end;
  const std::vector<Origins::Description> origins = origins_.descriptions();
  std::unordered_set<Origin> graph_variables = graph_variables_;
  guard.unlock();

  std::sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.lower < b.lower; });
  // A running total is too young at any survey, so the latest block of its line stands for it.
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
    if (row->holder == Holder::Unknown && graph_variables.erase(row->origin) != 0) {
      row->holder = Holder::GraphVariable;
    }
  }
  const bool has_lines = std::any_of(origins.begin(), origins.end(),
                                     [](auto& origin) { return !origin.source_line.empty(); });
  const bool has_holders =
      std::any_of(rows.begin(), rows.end(), [](auto& row) { return row.is_surveyed; });
  Trace trace;
  for (const Row& row : rows) {
    Block& block = trace.blocks.emplace_back(Block{row.lower, row.upper, row.size});
    if (!row.is_spilled) block.offset = row.address;
    const auto& [label, type, source_line, source_text] = origins[row.origin];
    const bool is_saved = row.is_saved && (type.empty() || type == kForward);
    trace.cycles.push_back(row.cycle);
    trace.labels.push_back(label);
    trace.array_types.emplace_back(is_saved ? kSavedForBackward : std::string_view(type));
    trace.pages_committed.push_back(row.pages_committed);
    trace.pages_moved.push_back(row.pages_moved);
    trace.live_at_end.push_back(row.upper == end);
    if (has_lines) {
      trace.source_lines.push_back(source_line);
      trace.source_texts.push_back(source_text);
    }
    if (has_holders) trace.holders.emplace_back(name_of(row.holder));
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

/// A younger block may simply be in a variable that the next cycle will replace.
bool Recorder::is_long_lived(const Row& row) const noexcept { return row.cycle + 2 <= cycle_; }

/// The origins that have long-lived blocks from several cycles, which no survey has seen.
std::vector<Recorder::Origin> Recorder::unsurveyed_piles() const {
  constexpr std::int64_t kSetUpCycles = 2;  // they make the model and the optimizer's state
  constexpr std::int64_t kListed = -1;
  std::unordered_map<Origin, std::int64_t> first_cycles;
  std::vector<Origin> piles;
  for (const auto& [block, row] : live_) {
    if (row.is_surveyed || row.cycle < kSetUpCycles || !is_long_lived(row)) continue;
    std::int64_t& first = first_cycles.try_emplace(row.origin, row.cycle).first->second;
    if (first != row.cycle && std::exchange(first, kListed) != kListed) piles.push_back(row.origin);
  }
  return piles;
}

void Recorder::note_holders(HeldArrays held) {
  std::sort(held.begin(), held.end(), [](auto& a, auto& b) { return a.address < b.address; });
  const bool is_any_graph_alive =
      std::any_of(held.begin(), held.end(), [](auto& array) { return array.has_graph; });
  const std::lock_guard guard(lock_);
  for (auto& [block, row] : live_) {
    const bool may_be_saved = is_any_graph_alive && row.cycle > 0;
    const Holder holder =
        holder_of(row.address, row.size, held, may_be_saved ? Holder::Graph : Holder::Unknown);
    if (holder == Holder::GraphVariable || (holder == Holder::GraphOutput && !is_long_lived(row))) {
      graph_variables_.insert(row.origin);
    }
    if (!is_long_lived(row)) continue;
    row.is_surveyed = true;
    if (holder != Holder::Unknown) row.holder = holder;
  }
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
