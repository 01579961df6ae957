#include "trace/profile/read_profile.hpp"

#include <algorithm>

#include "trace/block_pairer.hpp"
#include "trace/block_rules.hpp"
#include "trace/device_choice.hpp"
#include "trace/profile/memory_events.hpp"
#include "trace/profile/operator_labels.hpp"

namespace tenure::detail {
namespace {

/// Adds what was allocated before the first event, and never freed. That is mostly the model.
void add_untouched(const MemoryEvent& first, BlockPairer& pairer) {
  if (first.total_allocated <= std::max<std::int64_t>(first.bytes, 0)) return;
  const std::size_t before =
      static_cast<std::size_t>(first.total_allocated) - static_cast<std::size_t>(first.bytes);
  if (before > pairer.older_bytes() && before <= kMaxBlockBytes) {
    pairer.add_older(before - pairer.older_bytes());
  }
}

std::vector<Birth> pair_events(std::vector<MemoryEvent> events, bool is_cpu, BlockPairer& pairer) {
  std::stable_sort(events.begin(), events.end(), [](auto& a, auto& b) { return a.time < b.time; });
  std::vector<Birth> births;
  for (const MemoryEvent& event : events) {
    if (event.bytes < 0) {
      pairer.free(event.address, static_cast<std::size_t>(-event.bytes));
      continue;
    }
    const auto bytes = static_cast<std::size_t>(event.bytes);
    births.push_back({event.thread, event.time, pairer.allocate(event.address, bytes, event.time)});
  }
  // On the CPU the total is only of what the profiler has seen, also in its earlier runs.
  if (!is_cpu) add_untouched(events.front(), pairer);
  return births;
}

}  // namespace

TraceFile read_profile(InputFile file, std::string_view device) {
  MemoryEvents memory;
  OperatorLabels operators;
  read_chrome_events(file, [&](const ChromeEvent& event) {
    memory.add(event, file);
    operators.add(event, file);
  });
  if (memory.by_device.empty()) {
    file.refuse(
        "the profile has no memory events; make it with torch.profiler.profile(profile_memory="
        "True), with the CPU among its activities, and call export_chrome_trace right after its "
        "active steps");
  }
  DeviceRanking ranking;
  for (const auto& [name, each] : memory.by_device) ranking.emplace(each.allocated_bytes, name);
  std::vector<std::string> devices = choose_device(ranking, device, file);
  MemoryEvents::Device& chosen = memory.by_device.at(devices.front());

  BlockPairer pairer(std::move(memory.steps), "code before the profile");
  std::vector<Birth> births =
      pair_events(std::move(chosen.events), devices.front() == kCpuDevice, pairer);
  Trace trace = std::move(pairer).finish();
  operators.apply(std::move(births), trace);
  trace.allocator.reserved_bytes = static_cast<std::size_t>(chosen.most_reserved_bytes);
  return {.trace = std::move(trace), .devices = std::move(devices), .is_profile = true};
}

}  // namespace tenure::detail
