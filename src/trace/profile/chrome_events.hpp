#pragma once

// The events of a Chrome trace, which is the JSON that torch.profiler exports.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "trace/input_file.hpp"

namespace tenure::detail {

/// The fields of one event that bear on memory. Times are in microseconds.
struct ChromeEvent {
  std::string name;
  std::string category;
  std::int64_t thread = 0;
  std::optional<double> time;
  std::optional<double> duration;

  /// An operator has one if autograd is recording it, or is running its backward.
  bool has_sequence_number = false;

  // These are a memory event's.
  std::optional<std::int64_t> bytes;  ///< negative for a free
  std::optional<std::uint64_t> address;
  std::int64_t total_allocated = 0;  ///< on the device, after this event
  std::int64_t total_reserved = 0;   ///< the same, with what the allocator caches
  std::int64_t device_type = 0;
  std::int64_t device_index = -1;

  /// A GPU's timeline repeats each annotation, later. Its `thread` is then a stream, whose number
  /// may be that of a real thread too.
  [[nodiscard]] bool is_on_gpu() const { return category.starts_with("gpu_"); }
};

/// Whether a file that starts so is JSON, rather than CSV under a title.
[[nodiscard]] bool starts_as_json(std::string_view start);

/// Visits each event in the order of the file, and holds only one at a time. Throws
/// std::invalid_argument if the file is truncated, is not valid JSON, or has no list of events.
void read_chrome_events(InputFile& file, const std::function<void(const ChromeEvent&)>& visit);

}  // namespace tenure::detail
