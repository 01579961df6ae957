#include "preload/cap/next_call.hpp"

#include <string_view>

namespace tenure::preload {

void* look_up_next(const char* name) noexcept {
  const int errno_before = errno;
  // Before glibc 2.36, `dlsym` would find the condition variables of 2002.
  void* function = std::string_view(name).starts_with("pthread_cond_")
                       ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2")
                       : nullptr;
  if (function == nullptr) function = dlsym(RTLD_NEXT, name);
  if (function == nullptr) dlerror();  // which the program would otherwise take for its own
  errno = errno_before;
  return function;
}

}  // namespace tenure::preload
