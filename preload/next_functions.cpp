#include "preload/next_functions.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <cerrno>
#include <new>
#include <utility>

#include "preload/libc_symbols.hpp"
#include "preload/loaded_object.hpp"

namespace tenure::preload {
namespace {

template <class Function>
void look_up(Function*& function, const char* name, void* scope = RTLD_NEXT) noexcept {
  function = reinterpret_cast<Function*>(dlsym(scope, name));
}

}  // namespace

constinit NextFunctions next_functions;

void look_up_next_functions() noexcept {
  const int saved_errno = errno;
  NextFunctions& found = next_functions;
  found.is_looked_up = true;
  look_up(found.free, "free");
  look_up(found.malloc, "malloc");
  look_up(found.calloc, "calloc");
  look_up(found.realloc, "realloc");
  look_up(found.memalign, "memalign");
  look_up(found.aligned_alloc, "aligned_alloc");
  look_up(found.posix_memalign, "posix_memalign");
  look_up(found.valloc, "valloc");
  look_up(found.pvalloc, "pvalloc");
  look_up(found.malloc_usable_size, "malloc_usable_size");
  look_up(found.malloc_trim, "malloc_trim");
  look_up(found.register_atfork, "__register_atfork");
  look_up(found.madvise, "madvise");
  look_up(found.setrlimit, "setrlimit");
  look_up(found.prlimit, "prlimit");
  look_up(found.unshare, "unshare");
  look_up(found.setns, "setns");
  look_up(found.exit_at_once, "_exit");

  const LoadedObject libc = LoadedObject::at(gnu_get_libc_version());
  found.is_glibc_malloc = libc.contains(found.malloc) && libc.contains(found.free);
  // Another library may look glibc's up later, in order to wrap them, and must not find ours.
  if (found.is_glibc_malloc) redirect_malloc_symbols(libc);
  errno = saved_errno;
}

bool does_program_free_through_us() noexcept {
  static constinit decltype(NextFunctions::free) real_free = nullptr;
  static constinit bool has_arrived = false;
  decltype(NextFunctions::malloc) programs_malloc = nullptr;
  decltype(NextFunctions::free) programs_free = nullptr;
  look_up(programs_malloc, "malloc", RTLD_DEFAULT);
  look_up(programs_free, "free", RTLD_DEFAULT);

  void* const probe = programs_malloc(1);
  real_free = next().free;
  next_functions.free = [](void* block) {
    has_arrived = true;
    real_free(block);
  };
  programs_free(probe);
  next_functions.free = real_free;
  return has_arrived;
}

}  // namespace tenure::preload

// The workspace's bookkeeping is made under its locks, so it must not come back to our `malloc`.
// These are hidden from the program, like the rest of our C++ runtime.

void* operator new(std::size_t bytes) {
  void* const block = tenure::preload::next().malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept { tenure::preload::next().free(block); }

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
