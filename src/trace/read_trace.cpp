// Tells the formats apart by what a file holds, whatever its name.

#include <tenure/trace/trace_file.hpp>

#include <utility>

#include "trace/foreign_capture.hpp"
#include "trace/profile/chrome_events.hpp"
#include "trace/profile/read_profile.hpp"
#include "trace/read_csv.hpp"
#include "trace/snapshot/pickle.hpp"
#include "trace/snapshot/read_snapshot.hpp"

namespace tenure {

detail::TraceFile detail::read_trace_file(const std::filesystem::path& path,
                                          std::string_view device) {
  InputFile file(path);
  if (starts_as_json(file.peek())) return read_profile(std::move(file), device);
  if (starts_as_pickle(file.peek())) return read_snapshot(std::move(file), device);
  refuse_foreign_capture(file, file.peek());
  if (!device.empty()) {
    file.refuse(
        "only a profile or a snapshot has devices to choose from, and this is neither; leave out "
        "--device");
  }
  return {read_csv(std::move(file))};
}

Trace read_trace(const std::filesystem::path& path) {
  return detail::read_trace_file(path, "").trace;
}

}  // namespace tenure
