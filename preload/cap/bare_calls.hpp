#pragma once

// Guesses from machine code at the system calls that a program makes without libc. Nothing but
// caution may follow from them.

#include <cstdint>

#include "preload/core/loaded_object.hpp"

namespace tenure::preload {

/// Whether the code around `code` seems to make this call.
[[nodiscard]] bool makes_bare_system_call(const void* code, std::uint16_t number) noexcept;

/// Whether any of the object's code does. It reads all of that, and so wants better evidence.
[[nodiscard]] bool makes_bare_system_call(const LoadedObject& object,
                                          std::uint16_t number) noexcept;

}  // namespace tenure::preload
