#pragma once

// What a recording needs of a Python interpreter in the process, which imports nothing for that.

#include <cstddef>
#include <optional>

#include "record/python_stack.hpp"

namespace tenure::preload {

/// Call at the start, before the interpreter's. If there is one, its small objects are sampled from
/// now on, and its calls of native code are noted.
[[nodiscard]] std::optional<detail::journal::PythonStack> hook_python() noexcept;

/// The size of the arenas in which it keeps those objects.
[[nodiscard]] std::size_t python_arena_bytes() noexcept;

/// Each call allows a few more looks at the stack, so that a loop of short calls pays little.
void allow_looks_at_native_calls() noexcept;

}  // namespace tenure::preload
