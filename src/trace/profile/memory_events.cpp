#include "trace/profile/memory_events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

#include "trace/block_rules.hpp"
#include "trace/profile/chrome_events.hpp"

namespace tenure::detail {
namespace {

/// As PyTorch spells it. The numbers are those of c10::DeviceType.
std::string device_of(const ChromeEvent& event) {
  constexpr auto kTypes = std::to_array<std::pair<std::int64_t, std::string_view>>(
      {{1, "cuda"}, {6, "hip"}, {12, "xpu"}, {13, "mps"}, {15, "hpu"}, {19, "mtia"}});
  if (event.device_type == 0) return std::string(kCpuDevice);
  std::string name = fmt::format("type{}", event.device_type);
  for (const auto& [type, known] : kTypes) {
    if (type == event.device_type) name = known;
  }
  return fmt::format("{}:{}", name, std::max<std::int64_t>(event.device_index, 0));
}

std::optional<std::int64_t> step_of(const ChromeEvent& event) {
  constexpr std::string_view kPrefix = "ProfilerStep#";
  if (!event.name.starts_with(kPrefix) || event.is_on_gpu()) return std::nullopt;
  std::int64_t number = 0;
  const char* const end = event.name.data() + event.name.size();
  const auto parsed = std::from_chars(event.name.data() + kPrefix.size(), end, number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

}  // namespace

MemoryEvents::MemoryEvents(InputFile& file) {
  const auto fail = [&](std::string_view reason) {
    throw std::invalid_argument(fmt::format("{}: {}", file.path().string(), reason));
  };
  std::size_t count = 0;
  read_chrome_events(file, [&](const ChromeEvent& event) {
    if (const auto step = step_of(event); step && event.time) steps[*event.time] = *step;
    if (event.name != "[memory]") return;
    if (!event.time || !event.address || !event.bytes) {
      fail(
          fmt::format("memory event {} lacks a time, an Addr or a whole number of Bytes; export "
                      "it again, with PyTorch 2",
                      count + 1));
    }
    constexpr auto kMostBytes = static_cast<std::int64_t>(kMaxBlockBytes);
    if (*event.bytes > kMostBytes || *event.bytes < -kMostBytes) {
      fail(fmt::format("memory event {} is above the limit of 2^60 bytes; export it again",
                       count + 1));
    }
    if (++count > kMaxBlocks) {
      fail(fmt::format("it has more memory events than the limit of {}; profile fewer steps",
                       kMaxBlocks));
    }
    if (*event.bytes == 0) return;
    by_device[device_of(event)].push_back(
        {*event.time, event.thread, *event.address, *event.bytes, event.total_allocated});
  });
  if (by_device.empty()) {
    fail(
        "the profile has no memory events; make it with torch.profiler.profile(profile_memory="
        "True), with the CPU among its activities, and call export_chrome_trace right after its "
        "active steps");
  }
  for (auto& [device, events] : by_device) {
    std::stable_sort(events.begin(), events.end(),
                     [](auto& a, auto& b) { return a.time < b.time; });
  }
}

std::vector<std::string> MemoryEvents::busiest_devices() const {
  std::multimap<double, std::string, std::greater<>> ranking;
  for (const auto& [device, events] : by_device) {
    double allocated = 0;
    for (const MemoryEvent& event : events) {
      if (event.bytes > 0) allocated += static_cast<double>(event.bytes);
    }
    ranking.emplace(allocated, device);
  }
  std::vector<std::string> devices;
  devices.reserve(ranking.size());
  for (const auto& [allocated, device] : ranking) devices.push_back(device);
  return devices;
}

}  // namespace tenure::detail
