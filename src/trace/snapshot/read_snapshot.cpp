#include "trace/snapshot/read_snapshot.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "trace/block_pairer.hpp"
#include "trace/block_rules.hpp"
#include "trace/device_choice.hpp"
#include "trace/passes.hpp"
#include "trace/snapshot/snapshot.hpp"
#include "trace/snapshot/stack_origins.hpp"

namespace tenure::detail {
namespace {

bool has_action(const Snapshot::Device& device, Snapshot::Action action) {
  return std::any_of(device.history.begin(), device.history.end(),
                     [&](const Snapshot::Entry& entry) { return entry.action == action; });
}

double rank_of(const Snapshot::Device& device) {
  if (has_action(device, Snapshot::Action::Fail)) return std::numeric_limits<double>::infinity();
  double bytes = 0;
  for (const auto& block : device.active) bytes += static_cast<double>(block.bytes);
  for (const Snapshot::Entry& entry : device.history) {
    if (entry.action == Snapshot::Action::Allocate) bytes += static_cast<double>(entry.bytes);
  }
  return bytes;
}

/// The steps that the history reaches, numbered from 0.
CycleStarts cycles_in(const Snapshot::Device& device, const std::vector<double>& step_times) {
  if (step_times.empty() || !has_action(device, Snapshot::Action::Allocate)) return {};
  const double start = device.history.front().time;
  CycleStarts cycles = {{start, 0}};
  for (const double time : step_times) {
    if (time > start) cycles.emplace(time, cycles.size());
  }
  return cycles;
}

/// Plays a device's history. It may begin anywhere, so amounts count from its start, and what was
/// there before follows from the state at its end.
class HistoryPlayer {
 public:
  HistoryPlayer(const Pickle& pickle, const Snapshot::Device& device, CycleStarts cycles,
                const InputFile& file)
      : origins_(pickle), pairer_(std::move(cycles), "code before the history") {
    // `skip_actions` can leave out either kind of free.
    const Action free =
        has_action(device, Action::CompleteFree) ? Action::CompleteFree : Action::RequestFree;
    for (const Snapshot::Entry& entry : device.history) {
      if (entry.bytes == 0) continue;
      if (entry.action == Action::Allocate) allocate(entry);
      if (entry.action == free) pairer_.free(entry.address, entry.bytes);
      if (entry.action == Action::Reserve) reserve(static_cast<std::int64_t>(entry.bytes));
      if (entry.action == Action::Release) reserve(-static_cast<std::int64_t>(entry.bytes));
      if (entry.action == Action::Fail) fail(entry);
    }
    const bool has_frees = has_action(device, free);
    if (!has_frees && pairer_.live_count() > device.active.size()) {
      file.refuse("its history lacks the frees; record it again, without them in skip_actions");
    }
    for (const Snapshot::ActiveBlock& block : device.active) {
      const bool has_ended = block.is_being_freed && has_frees && free == Action::RequestFree;
      if (block.bytes == 0 || has_ended || pairer_.is_live(block.address)) continue;
      rows_.emplace_back(pairer_.add_older(block.bytes), origins_.of(block.frames));
    }
    settle_figures(device);
  }

  Trace finish() && {
    Trace trace = std::move(pairer_).finish();
    trace.source_lines.resize(trace.blocks.size());
    for (auto& [row, origin] : rows_) {
      if (origin.has_python || !origin.label.empty() || figures_.lacks_history != 0) {
        trace.labels[row] = std::move(origin.label);
      }
      trace.array_types[row] = origin.array_type;
      trace.source_lines[row] = std::move(origin.source_line);
    }
    trace.allocator = std::move(figures_);
    return trace;
  }

 private:
  using Action = Snapshot::Action;

  /// A GPU's backward pass runs on a thread without Python. It gets the line that started it, which
  /// shows when `backward()` allocates the first gradient.
  StackOrigin origin_of(const Snapshot::Entry& entry) {
    StackOrigin origin = origins_.of(entry.frames);
    if (origin.has_python) {
      if (origin.array_type != kBackward && !origin.source_line.empty()) backward_line_.clear();
      if (origin.array_type == kBackward && backward_line_.empty()) {
        backward_line_ = origin.source_line;
      }
    }
    const bool is_backward =
        origin.array_type == kBackward || (!origin.has_python && origin.label.empty());
    if (is_backward && !backward_line_.empty() && origin.source_line.empty()) {
      origin.source_line = backward_line_;
      origin.array_type = kBackward;
    }
    return origin;
  }

  void allocate(const Snapshot::Entry& entry) {
    rows_.emplace_back(pairer_.allocate(entry.address, entry.bytes, entry.time), origin_of(entry));
  }

  void reserve(std::int64_t bytes) {
    constexpr auto kMostBytes = static_cast<std::int64_t>(kMaxBlockBytes);
    reserved_ += bytes;
    if (reserved_ > kMostBytes || reserved_ < -kMostBytes) throw_total_too_large();
    most_reserved_ = std::max(most_reserved_, reserved_);
  }

  void fail(const Snapshot::Entry& entry) {
    ++figures_.failures;
    figures_.failed_bytes = entry.bytes;
    figures_.failed_line = origin_of(entry).source_line;
    figures_.free_at_failure_bytes = entry.address;
    reserved_at_failure_ = reserved_;
    live_at_failure_ = pairer_.gained_bytes();
  }

  void settle_figures(const Snapshot::Device& device) {
    const auto sum = [](std::size_t base, std::int64_t change) {
      return static_cast<std::size_t>(
          std::max<std::int64_t>(static_cast<std::int64_t>(base) + change, 0));
    };
    figures_.reserved_bytes = sum(device.reserved_bytes, most_reserved_ - reserved_);
    // When it records only the state, PyTorch still keeps the latest entry.
    figures_.lacks_history = device.history.size() <= 1 ? 1 : 0;
    if (figures_.failures == 0) return;
    figures_.reserved_at_failure_bytes =
        sum(device.reserved_bytes, reserved_at_failure_ - reserved_);
    figures_.live_at_failure_bytes = sum(pairer_.older_bytes(), live_at_failure_);
  }

  StackOrigins origins_;
  BlockPairer pairer_;
  std::vector<std::pair<std::size_t, StackOrigin>> rows_;
  std::string backward_line_;  // empty outside a backward pass
  AllocatorFigures figures_;
  std::int64_t reserved_ = 0;
  std::int64_t most_reserved_ = 0;
  std::int64_t reserved_at_failure_ = 0;
  std::int64_t live_at_failure_ = 0;
};

}  // namespace

TraceFile read_snapshot(InputFile file, std::string_view device) {
  const Pickle pickle = read_pickle(file);
  const Snapshot snapshot(pickle, file);
  if (snapshot.devices.empty()) {
    file.refuse(
        "the snapshot has no memory of a GPU; call torch.cuda.memory._record_memory_history() "
        "before the work, and _dump_snapshot after it, in the process that does it");
  }
  DeviceRanking ranking;
  for (const auto& [name, each] : snapshot.devices) ranking.emplace(rank_of(each), name);
  std::vector<std::string> devices = choose_device(ranking, device, file);
  const Snapshot::Device& chosen = snapshot.devices.at(devices.front());
  HistoryPlayer player(pickle, chosen, cycles_in(chosen, snapshot.step_times), file);
  return {std::move(player).finish(), std::move(devices)};
}

}  // namespace tenure::detail
