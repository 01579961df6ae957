#pragma once

#include <tenure/base/api.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace tenure {

/// A size as people read it: "512 B", "1.5 MiB".
[[nodiscard]] TENURE_API std::string format_bytes(std::size_t bytes);

/// A size as people write it, rounded down: "1048576", "129e6", "512MB", "2g", "2Gi" or "1.5 GiB",
/// in any case. A MB is 10^6 bytes, and an M, Mi or MiB is 2^20. Anything else, and 2^63 or more,
/// throws std::invalid_argument.
[[nodiscard]] TENURE_API std::size_t parse_bytes(std::string_view text);

}  // namespace tenure
