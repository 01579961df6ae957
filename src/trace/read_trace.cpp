// Tells the formats apart by what a file holds, whatever its name.

#include <tenure/trace/trace_file.hpp>

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include "trace/profile/chrome_events.hpp"
#include "trace/profile/read_profile.hpp"
#include "trace/read_csv.hpp"

namespace tenure {

detail::TraceFile detail::read_trace_file(const std::filesystem::path& path,
                                          std::string_view device) {
  InputFile file(path);
  if (starts_as_json(file.peek())) return read_profile(std::move(file), device);
  if (!device.empty()) {
    throw std::invalid_argument(fmt::format(
        "{}: only a profile has devices to choose from, and this is not one; leave out --device",
        path.string()));
  }
  return {read_csv(std::move(file))};
}

Trace read_trace(const std::filesystem::path& path) {
  return detail::read_trace_file(path, "").trace;
}

}  // namespace tenure
