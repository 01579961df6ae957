#include "preload/core/next_malloc.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <cerrno>
#include <new>

#include "preload/core/libc_symbols.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

template <class Function>
void look_up(Function*& function, const char* name) noexcept {
  function = reinterpret_cast<Function*>(look_up_next(name));
}

bool is_bound_to_us(const char* name) noexcept {
  void* const function = dlsym(RTLD_DEFAULT, name);
  if (LoadedObject::self().contains(function)) return true;
  // A program at a fixed address that takes a function's address exports a stub for it.
  Dl_info info{};
  void* symbol = nullptr;
  return dladdr1(function, &info, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr &&
         static_cast<const ElfW(Sym)*>(symbol)->st_shndx == SHN_UNDEF;
}

}  // namespace

constinit NextMalloc looked_up_malloc;

void look_up_next_malloc() noexcept {
  const int saved_errno = errno;
  NextMalloc& found = looked_up_malloc;
  found.is_looked_up = true;
  look_up(found.libc_free, "__libc_free");
  look_up(found.libc_realloc, "__libc_realloc");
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

  const LoadedObject libc = LoadedObject::at(gnu_get_libc_version());
  const auto are_libcs = [&](auto*... functions) { return (libc.contains(functions) && ...); };
  found.is_glibcs = are_libcs(found.malloc, found.calloc, found.free, found.realloc, found.memalign,
                              found.aligned_alloc, found.posix_memalign, found.valloc,
                              found.pvalloc, found.malloc_usable_size, found.malloc_trim);
  // Another library may look glibc's up later, in order to wrap them, and must not find ours.
  if (found.is_glibcs) redirect_malloc_symbols(libc);
  errno = saved_errno;
}

bool is_first_malloc() noexcept { return is_bound_to_us("free") && is_bound_to_us("realloc"); }

}  // namespace tenure::preload

// The workspace's bookkeeping is made under its locks, so it must not come back to our `malloc`.
// These are hidden from the program, like the rest of our C++ runtime.

void* operator new(std::size_t bytes) {
  void* const block = tenure::preload::next_malloc().malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept { tenure::preload::next_malloc().free(block); }

void operator delete(void* block, std::size_t /*bytes*/) noexcept { operator delete(block); }
