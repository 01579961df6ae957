#pragma once

#include <tenure/workspace/workspace.hpp>

namespace tenure::python {

/// Has PyTorch and NumPy ask the current workspace for memory: at once if they are imported, and
/// otherwise as soon as they are. It imports neither. Call before a block or a step begins.
void attach_frameworks();

/// Call once a block or a step has begun or ended. It removes the hooks that this thread no longer
/// needs, and adds those of a budget. PyTorch's allocator has to stay for good, but passes requests
/// on while no workspace is current.
void follow_open_blocks();

/// Whether it is the workspace that serves all threads, as that of `python -m tenure` does.
[[nodiscard]] bool is_process_workspace(const Workspace& workspace) noexcept;

/// Makes that workspace current, if there is one and this thread has no open
/// block. Arrays need that, because only the frameworks find it by themselves.
[[nodiscard]] Scope borrow_process_workspace();

}  // namespace tenure::python
