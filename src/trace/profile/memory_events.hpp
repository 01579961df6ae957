#pragma once

// The first pass over a profile: its memory events, and where its steps begin.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input_file.hpp"

namespace tenure::detail {

struct MemoryEvent {
  double time;
  std::int64_t thread;
  std::uint64_t address;
  std::int64_t bytes;  ///< negative for a free
  std::int64_t total_allocated;
};

struct MemoryEvents {
  /// Throws std::invalid_argument if there are none, or too many, or one lacks a field.
  explicit MemoryEvents(InputFile& file);

  /// The names of the devices, from the one that allocates the most bytes to the least.
  [[nodiscard]] std::vector<std::string> busiest_devices() const;

  /// Under names such as `cpu` and `cuda:0`, and in order of time.
  std::map<std::string, std::vector<MemoryEvent>> by_device;
  /// The number of each of the profiler's steps, under the time at which it begins.
  std::map<double, std::int64_t> steps;
};

inline constexpr std::string_view kCpuDevice = "cpu";

}  // namespace tenure::detail
