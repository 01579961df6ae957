#include "preload/cap/next_call.hpp"

#include <string_view>

#include "preload/core/libc_symbols.hpp"

namespace tenure::preload {
namespace {

/// Before glibc 2.36, `dlsym` would find the oldest version of these.
const char* newer_version_of(std::string_view name) noexcept {
  return name.starts_with("pthread_cond_") ? "GLIBC_2.3.2"
         : name == "timer_create"          ? "GLIBC_2.3.3"
         : name == "sched_getaffinity"     ? "GLIBC_2.3.4"
         : name.starts_with("posix_spawn") ? "GLIBC_2.15"
                                           : nullptr;
}

}  // namespace

void* look_up_next(const char* name) noexcept {
  const int errno_before = errno;
  const char* const version = newer_version_of(name);
  void* function = version != nullptr ? dlvsym(RTLD_NEXT, name, version) : nullptr;
  if (function == nullptr) function = dlsym(RTLD_NEXT, name);
  if (function == nullptr) dlerror();  // which the program would otherwise take for its own
  errno = errno_before;
  return function_before_redirection(function);
}

}  // namespace tenure::preload
