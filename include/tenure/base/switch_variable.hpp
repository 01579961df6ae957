#pragma once

#include <strings.h>

#include <algorithm>
#include <array>

namespace tenure::detail {

/// Reads the value of a variable that turns something on.
inline bool is_switched_on(const char* value) noexcept {
  return std::ranges::none_of(std::array{"", "0", "false", "no", "off"},
                              [&](const char* word) { return strcasecmp(value, word) == 0; });
}

}  // namespace tenure::detail
