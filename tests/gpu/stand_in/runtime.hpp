#pragma once

namespace tenure::detail::cuda {

/// Selects the first GPU, unless this thread has selected one.
void ensure_device();

}  // namespace tenure::detail::cuda

/// Defines a function of any signature that does nothing and reports success.
#define STAND_IN_NOTHING(name) \
  int name() { return 0; }
