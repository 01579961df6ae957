#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace tenure::detail {

/// No machine has this much, and sums of a few sizes up to it cannot overflow.
inline constexpr std::size_t kMaxBytes = std::size_t{1} << 47;

/// What the kernel's calls on memory go by: 4 KiB on x86-64, and up to 64 KiB on AArch64.
inline std::size_t kernel_page_bytes() noexcept { return static_cast<std::size_t>(getpagesize()); }

/// `alignment` is a power of two.
constexpr std::size_t align_up(std::size_t value, std::size_t alignment) noexcept {
  return (value + alignment - 1) & ~(alignment - 1);
}

constexpr std::size_t align_down(std::size_t value, std::size_t alignment) noexcept {
  return value & ~(alignment - 1);
}

/// The difference, or 0 if more is taken than there is.
constexpr std::size_t less(std::size_t bytes, std::size_t taken) noexcept {
  return bytes > taken ? bytes - taken : 0;
}

inline std::uintptr_t address_of(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

inline std::byte* pointer_to(std::uintptr_t address) noexcept {
  return reinterpret_cast<std::byte*>(address);
}

}  // namespace tenure::detail
