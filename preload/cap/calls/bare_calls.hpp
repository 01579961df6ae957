#pragma once

#include <cstdint>

namespace tenure::preload {

/// Whether the machine code around `code` seems to make this system call by itself, without libc.
/// It is a guess, so nothing but caution may follow from it.
[[nodiscard]] bool makes_bare_system_call(const void* code, std::uint16_t number) noexcept;

}  // namespace tenure::preload
