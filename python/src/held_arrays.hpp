#pragma once

#include <tenure/workspace/host_recording.hpp>

#include <vector>

namespace tenure::python {

/// Looks through all of Python's objects for the tensors and NumPy arrays that they refer to. It
/// needs the GIL, and takes about as long as a full garbage collection.
[[nodiscard]] std::vector<detail::HeldArray> find_held_arrays();

}  // namespace tenure::python
