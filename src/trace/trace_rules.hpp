#pragma once

#include <tenure/trace/trace.hpp>

namespace tenure::detail {

/// Throws std::invalid_argument unless the blocks, the columns and the figures keep their
/// contracts.
void require_well_formed(const Trace& trace);

/// Throws std::invalid_argument if the last block looks like a spreadsheet's row of sums, which
/// only its name and size give away. `path` is for the message.
void refuse_total_row(const std::filesystem::path& path, const Trace& trace);

}  // namespace tenure::detail
