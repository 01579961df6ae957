#pragma once

// What Tenure's commands need beyond `read_trace`. Nothing here is promised to other programs.

#include <tenure/base/api.h>
#include <tenure/trace/trace.hpp>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tenure::detail {

struct TraceFile {
  Trace trace;
  /// Of a profile or a snapshot: the devices that have memory, starting with the one that was read.
  std::vector<std::string> devices = {};
  bool is_profile = false;
};

/// As `read_trace`. `device` chooses among those of a profile or a snapshot, such as `cpu` or
/// `cuda:0`. If it is empty, one that ran out of memory is read, or else the busiest.
[[nodiscard]] TENURE_API TraceFile read_trace_file(const std::filesystem::path& path,
                                                   std::string_view device);

/// Throws std::invalid_argument if the name asks for a compression that Tenure does not write. The
/// writers do so too, but only after the work.
TENURE_API void require_writable_format(const std::filesystem::path& path);

}  // namespace tenure::detail
