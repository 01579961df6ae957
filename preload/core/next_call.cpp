#include "preload/core/next_call.hpp"

#include <gnu/libc-version.h>

#include <string_view>

#include "preload/core/libc_symbols.hpp"

namespace tenure::preload {
namespace {

/// Before glibc 2.36, `dlsym` would find the oldest version of these.
const char* newer_version_of(std::string_view name) noexcept {
  return name.starts_with("pthread_cond_")    ? "GLIBC_2.3.2"
         : name.starts_with("timer_")         ? "GLIBC_2.3.3"
         : name.find("affinity") != name.npos ? "GLIBC_2.3.4"
         : name.starts_with("posix_spawn")    ? "GLIBC_2.15"
                                              : nullptr;
}

/// Null unless that library, or one that it needs, has the function.
void* look_up_in(const char* library_path, const char* name) noexcept {
  void* const library = dlopen(library_path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* const function = dlsym(library, name);
  dlclose(library);
  return LoadedObject::self().contains(function) ? nullptr : function;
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

/// After a tail call we do not even know the caller, and take any library that has the function.
void* look_up_for(const void* caller, const char* name) noexcept {
  void* function = look_up_next(name);
  Dl_info info{};
  if (function == nullptr && dladdr(caller, &info) != 0)
    function = look_up_in(info.dli_fname, name);
  for (const link_map* object = _r_debug.r_map; function == nullptr && object != nullptr;
       object = object->l_next) {
    function = look_up_in(object->l_name, name);
  }
  return function;
}

bool is_function_of_libc(const void* function) noexcept {
  static const LoadedObject libc = LoadedObject::at(gnu_get_libc_version());
  return libc.contains(function);
}

/// Under a cap, the linker sends Tenure's own calls of `syscall` here.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  return call_next<"syscall", long>(number, a, b, c, d, e, f);
}

}  // namespace tenure::preload
