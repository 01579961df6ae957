#pragma once

#include <optional>

#include "preload/cap/calls/argument_uses.hpp"

namespace tenure::preload {

/// Makes a system call of io_uring or of Linux AIO, as `syscall` does, and pins the memory that it
/// hands to the kernel. Nothing if the caller is to make it, like any other.
[[nodiscard]] std::optional<long> make_ring_call(long number, const Registers& arguments,
                                                 const void* caller);

}  // namespace tenure::preload
