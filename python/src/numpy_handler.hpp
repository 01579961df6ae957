#pragma once

namespace tenure::python {

/// Has NumPy, which must be imported, ask Tenure for the arrays of this thread or task. A handler
/// that the user has set stays.
void set_numpy_handler();

/// Undoes that. It does nothing unless the handler is set here.
void reset_numpy_handler();

/// Puts Tenure's handler in the place of NumPy's default one, on every thread and for good.
void replace_default_numpy_handler();

}  // namespace tenure::python
