#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

namespace tenure::detail {

/// Writes a line to standard error. It neither allocates nor locks, so a signal handler may call
/// it.
template <class... Values>
void complain(fmt::format_string<Values...> format, Values&&... values) noexcept try {
  std::array<char, 512> line{};
  const std::size_t length = std::min(
      fmt::format_to_n(line.data(), line.size() - 1, format, std::forward<Values>(values)...).size,
      line.size() - 1);
  line[length] = '\n';
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), length + 1);
} catch (const fmt::format_error&) {
  return;  // the compiler has checked the format, so this does not happen
}

/// For a misuse that cannot be thrown, and after which data is not safe.
template <class... Values>
[[noreturn]] void abort_because(fmt::format_string<Values...> format, Values&&... values) noexcept {
  complain(format, std::forward<Values>(values)...);
  std::abort();
}

}  // namespace tenure::detail
