#pragma once

#include <optional>

#include "preload/cap/calls/argument_uses.hpp"

namespace tenure::preload {

/// Makes a system call that copies the process, as `syscall` does. Nothing for any other.
[[nodiscard]] std::optional<long> make_fork_call(long number, const Registers& arguments);

}  // namespace tenure::preload
