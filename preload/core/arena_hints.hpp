#pragma once

// Recognises the frameworks that keep memory in an arena of their own, out of our reach.

#include <cstddef>
#include <string_view>

#include "workspace/common/request.hpp"

namespace tenure::preload {

/// Call for each request that was served. Thread-safe.
void count_for_hints(const detail::Request& request) noexcept;

/// What to tell the user, or nothing. It takes the most that the workspace has held, and the most
/// that the whole process has, mapped files aside.
[[nodiscard]] std::string_view arena_hint(std::size_t workspace_peak,
                                          std::size_t process_peak) noexcept;

}  // namespace tenure::preload
