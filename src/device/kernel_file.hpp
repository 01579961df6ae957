#pragma once

// Reading the kernel's small text files, without the heap and without a lock.

#include <cstddef>
#include <span>
#include <string_view>

namespace tenure::detail {

/// As much of the file as fits the buffer, or nothing if it cannot be read.
std::string_view read_kernel_file(const char* path, std::span<char> buffer) noexcept;

/// The number that follows `key` and any blanks.
std::size_t number_in(std::string_view text, std::string_view key, std::size_t otherwise) noexcept;

}  // namespace tenure::detail
