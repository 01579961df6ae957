#pragma once

#include <string>

namespace tenure::preload {

/// The program's name, and for an interpreter that of its script or module, such as
/// "python train.py". Other arguments are left out, since they can be secrets. Throws
/// std::bad_alloc.
[[nodiscard]] std::string process_title();

}  // namespace tenure::preload
