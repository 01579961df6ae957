#pragma once

// A profile's memory events, and where its steps begin.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trace/block_pairer.hpp"
#include "trace/input_file.hpp"
#include "trace/profile/chrome_events.hpp"

namespace tenure::detail {

struct MemoryEvent {
  double time;
  std::int64_t thread;
  std::uint64_t address;
  std::int64_t bytes;  ///< negative for a free
  std::int64_t total_allocated;
};

struct MemoryEvents {
  struct Device {
    std::vector<MemoryEvent> events;  ///< in the order of the file
    double allocated_bytes = 0;       ///< in all of them
    std::int64_t most_reserved_bytes = 0;
  };

  /// Takes any event. Refuses the file if a memory event lacks a field, or is one too many.
  void add(const ChromeEvent& event, const InputFile& file);

  /// Under names such as `cpu` and `cuda:0`.
  std::map<std::string, Device> by_device;
  CycleStarts steps;
  std::size_t count = 0;
};

inline constexpr std::string_view kCpuDevice = "cpu";

}  // namespace tenure::detail
