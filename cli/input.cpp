#include "cli/input.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace tenure::cli {

detail::TraceFile read_input(const std::string& path, const std::string& device) {
  detail::TraceFile file = detail::read_trace_file(path, device);
  if (device.empty() && file.devices.size() > 1) {
    fmt::print(stderr, "tenure: reading {}, which {}; --device can choose {}\n",
               file.devices.front(),
               file.trace.allocator.failures != 0 ? "ran out of memory" : "allocates the most",
               fmt::join(file.devices.begin() + 1, file.devices.end(), " or "));
  }
  return file;
}

}  // namespace tenure::cli
