#pragma once

// Recognises ONNX Runtime's arena, which keeps memory out of our reach, and which no variable turns
// off.

#include <cstddef>
#include <string_view>

#include "workspace/common/request.hpp"

namespace tenure::preload {

/// Call for each request that was served. Thread-safe.
void count_for_hints(const detail::Request& request) noexcept;

/// What to tell the user, or nothing. It takes the most that the workspace has held.
[[nodiscard]] std::string_view arena_hint(std::size_t workspace_peak) noexcept;

}  // namespace tenure::preload
