#pragma once

// Recognises the frameworks that keep memory in an arena of their own, out of our reach.

#include <cstddef>
#include <string_view>

namespace tenure::preload {

/// Notes which code made a large request. Thread-safe, and lock-free.
void count_for_hints(std::size_t bytes, const void* caller) noexcept;

/// What to tell the user, or nothing. It takes the most that the workspace has held, and the most
/// that the whole process has, mapped files aside.
[[nodiscard]] std::string_view arena_hint(std::size_t workspace_peak,
                                          std::size_t process_peak) noexcept;

}  // namespace tenure::preload
