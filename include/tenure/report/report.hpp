#pragma once

// Where the memory of a trace goes; docs/reports.md explains each figure. Any trace will do, and
// one with more columns tells more. A malformed one throws std::invalid_argument.

#include <tenure/base/api.h>
#include <tenure/trace/summary.hpp>
#include <tenure/trace/trace.hpp>

#include <filesystem>
#include <string>

namespace tenure {

/// Replaces the file with one page of HTML that needs no network, or throws std::system_error and
/// leaves it as it was. Its name chooses a compression, as for `write_trace`.
TENURE_API void write_report(const Trace& trace, const std::filesystem::path& path);

/// The short account: the main figures, what matters most, and what to try.
[[nodiscard]] TENURE_API std::string report_text(const Trace& trace);

/// The same for scripts, with the tables of the page, as one JSON object.
[[nodiscard]] TENURE_API std::string report_json(const Trace& trace);

/// The short account of a running workspace, as text and as an HTML table for a notebook.
[[nodiscard]] TENURE_API std::string report_text(const Summary& summary);
[[nodiscard]] TENURE_API std::string report_table(const Summary& summary);

}  // namespace tenure
