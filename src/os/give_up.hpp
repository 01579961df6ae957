#pragma once

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "base/fatal.hpp"

namespace tenure::detail {

/// As `env` and `timeout` have for a failure of their own, rather than of their command.
inline constexpr int kExitCodeOfGivingUp = 125;

/// Ends the process with a message. It is only for memory that cannot be brought back: a touch has
/// no way to return an error, and the program's exit handlers would only touch more.
template <class... Values>
[[noreturn]] void give_up(fmt::format_string<Values...> format, Values&&... values) noexcept {
  complain(format, std::forward<Values>(values)...);
  for (;;) syscall(SYS_exit_group, kExitCodeOfGivingUp);
}

/// For a message: whole mebibytes, rounded up.
constexpr std::size_t mebibytes(std::size_t bytes) noexcept {
  return (bytes + (1 << 20) - 1) >> 20;
}

}  // namespace tenure::detail
