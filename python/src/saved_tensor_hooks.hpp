#pragma once

namespace tenure::python {

/// Adds the hooks of tenure._saved_tensors to this thread's stack of saved-tensor hooks, or removes
/// them. Only the top pair applies, and ours go at the bottom, so checkpointing's and the user's
/// win.
///
/// Except to import that module, it runs no Python code, so Ctrl-C cannot stop it halfway.
void set_saved_tensor_hooks(bool is_on);

}  // namespace tenure::python
