#include "trace/profile/memory_events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "trace/block_rules.hpp"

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

void MemoryEvents::add(const ChromeEvent& event, const InputFile& file) {
  if (const auto step = step_of(event); step && event.time) steps[*event.time] = *step;
  if (std::string_view(event.name) != "[memory]") return;
  ++count;
  if (!event.time || !event.address || !event.bytes) {
    file.refuse(
        fmt::format("memory event {} lacks a time, an Addr or a whole number of Bytes; export "
                    "it again, with PyTorch 2",
                    count));
  }
  constexpr auto kMostBytes = static_cast<std::int64_t>(kMaxBlockBytes);
  if (*event.bytes > kMostBytes || *event.bytes < -kMostBytes ||
      event.total_reserved > kMostBytes) {
    file.refuse(
        fmt::format("memory event {} is above the limit of 2^60 bytes; export it again", count));
  }
  if (count > kMaxBlocks) {
    file.refuse(fmt::format("it has more memory events than the limit of {}; profile fewer steps",
                            kMaxBlocks));
  }
  if (*event.bytes == 0) return;
  Device& device = by_device[device_of(event)];
  device.events.push_back(
      {*event.time, event.thread, *event.address, *event.bytes, event.total_allocated});
  if (*event.bytes > 0) device.allocated_bytes += static_cast<double>(*event.bytes);
  device.most_reserved_bytes = std::max(device.most_reserved_bytes, event.total_reserved);
}

}  // namespace tenure::detail
