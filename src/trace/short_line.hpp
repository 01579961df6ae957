#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace tenure::detail {

/// UTF-8 text that is fit to be repeated in many rows of a trace: its start, with spaces for its
/// control characters.
[[nodiscard]] inline std::string as_one_short_line(std::string_view text) {
  constexpr std::size_t kMostBytes = 160;
  std::size_t end = std::min(text.size(), kMostBytes);
  while (end > 0 && end < text.size() && (text[end] & 0xC0) == 0x80) --end;  // inside a character
  std::string line(text.substr(0, end));
  const auto is_control = [](unsigned char letter) { return letter < ' '; };
  std::replace_if(line.begin(), line.end(), is_control, ' ');
  return end < text.size() ? line + "..." : line;
}

}  // namespace tenure::detail
