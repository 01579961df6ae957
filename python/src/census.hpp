#pragma once

#include <nanobind/nanobind.h>
#include <tenure/workspace/host_recording.hpp>

#include <vector>

namespace tenure::python {

/// Null unless the module has been imported, far enough to have it.
[[nodiscard]] nanobind::object attribute_if_imported(const char* module, const char* name);

struct CountedArray {
  nanobind::object array;
  bool is_tensor = false;
  detail::HeldArray::Container container = {};
};

/// Every tensor, and every NumPy array that an object or one of this thread's variables refers to,
/// with the kind of container that it is in. It needs the GIL.
[[nodiscard]] std::vector<CountedArray> take_census();

}  // namespace tenure::python
