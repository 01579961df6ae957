#include "trace/profile/read_profile.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "trace/block_rules.hpp"
#include "trace/profile/memory_events.hpp"
#include "trace/profile/operator_labels.hpp"
#include "trace/ticks.hpp"

namespace tenure::detail {
namespace {

/// Pairs each allocation with its free, on a recording's clock.
class BlockPairer {
 public:
  BlockPairer(const MemoryEvents& profile, const std::string& device) : steps_(profile.steps) {
    const std::vector<MemoryEvent>& events = profile.by_device.at(device);
    for (const MemoryEvent& event : events) event.bytes > 0 ? allocate(event) : free(event);
    // On the CPU the total is only of what the profiler has seen, also in its earlier runs.
    if (device != kCpuDevice) add_untouched(events.front());
    for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
      if (trace.live_at_end[row]) trace.blocks[row].upper = clock_;
    }
  }

  Trace trace;
  std::vector<Birth> births;

 private:
  void allocate(const MemoryEvent& event) {
    end_block_at(event.address);  // the profiler misses frees on threads that it does not watch
    const auto bytes = static_cast<std::size_t>(event.bytes);
    const std::size_t row = add_row(clock_, bytes, steps_.upper_bound(event.time), "");
    rows_by_address_[event.address] = row;
    births.push_back({event.thread, event.time, row});
    clock_ += ticks_to_make(bytes);
  }

  void free(const MemoryEvent& event) {
    if (end_block_at(event.address)) return;
    const auto bytes = static_cast<std::size_t>(-event.bytes);
    end_row(add_older_row(bytes));
    older_freed_bytes_ += bytes;
  }

  /// What was allocated before the first event, and never freed. That is mostly the model.
  void add_untouched(const MemoryEvent& first) {
    if (first.total_allocated <= std::max<std::int64_t>(first.bytes, 0)) return;
    const std::size_t before =
        static_cast<std::size_t>(first.total_allocated) - static_cast<std::size_t>(first.bytes);
    if (before > older_freed_bytes_ && before <= kMaxBlockBytes) {
      add_older_row(before - older_freed_bytes_);
    }
  }

  bool end_block_at(std::uint64_t address) {
    const auto found = rows_by_address_.extract(address);
    if (found) end_row(found.mapped());
    return !found.empty();
  }

  void end_row(std::size_t row) {
    trace.blocks[row].upper = clock_;
    trace.live_at_end[row] = false;
  }

  std::size_t add_older_row(std::size_t bytes) {
    return add_row(0, bytes, steps_.begin(), "code before the profile");
  }

  /// What comes before the first step counts towards it.
  std::size_t add_row(std::int64_t lower, std::size_t bytes,
                      std::map<double, std::int64_t>::const_iterator next_step, const char* label) {
    total_bytes_ += bytes;
    if (total_bytes_ > kMaxTotalBytes) throw_total_too_large();
    const std::size_t row = trace.blocks.size();
    trace.blocks.push_back({lower, lower, bytes});
    trace.ids.push_back(std::to_string(row));
    trace.labels.emplace_back(label);
    trace.array_types.emplace_back();
    trace.live_at_end.push_back(true);
    if (next_step != steps_.begin()) --next_step;
    if (!steps_.empty()) trace.cycles.push_back(next_step->second);
    return row;
  }

  const std::map<double, std::int64_t>& steps_;
  std::int64_t clock_ = 1;  // older blocks start at 0
  std::unordered_map<std::uint64_t, std::size_t> rows_by_address_;
  std::size_t older_freed_bytes_ = 0;
  std::size_t total_bytes_ = 0;
};

/// Moves the wanted device to the front. A type alone stands for the busiest of its kind.
void choose_device(std::vector<std::string>& devices, std::string_view wanted,
                   const std::filesystem::path& path) {
  if (wanted.empty()) return;
  const auto found = std::find_if(devices.begin(), devices.end(), [&](std::string_view device) {
    return device == wanted || device.substr(0, device.find(':')) == wanted;
  });
  if (found == devices.end()) {
    throw std::invalid_argument(
        fmt::format("{}: it has no memory events of the device '{}'; choose {}", path.string(),
                    wanted, fmt::join(devices, " or ")));
  }
  std::rotate(devices.begin(), found, found + 1);
}

}  // namespace

TraceFile read_profile(InputFile file, std::string_view device) {
  const std::filesystem::path& path = file.path();
  if (!std::filesystem::is_regular_file(path)) {
    throw std::invalid_argument(fmt::format(
        "{}: a profile is read twice, which a pipe cannot be; name its file, compressed or not",
        path.string()));
  }
  MemoryEvents events(file);
  std::vector<std::string> devices = events.busiest_devices();
  choose_device(devices, device, path);
  BlockPairer paired(events, devices.front());
  events.by_device.clear();

  InputFile again(path);
  label_with_operators(again, std::move(paired.births), paired.trace);
  return {std::move(paired.trace), std::move(devices)};
}

}  // namespace tenure::detail
