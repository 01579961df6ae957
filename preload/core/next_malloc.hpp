#pragma once

// The malloc that the program would call if this library were not there. Unlike other calls, its
// functions are looked up together, since looking one up can need them.

#include <cstddef>

namespace tenure::preload {

/// They are glibc's, or those of a library that comes later in LD_PRELOAD.
struct NextMalloc {
  // An older `dlsym` allocates while these four are being looked up, and copes with a refusal.
  void* (*malloc)(std::size_t) = [](std::size_t) -> void* { return nullptr; };
  void* (*calloc)(std::size_t, std::size_t) = [](std::size_t, std::size_t) -> void* {
    return nullptr;
  };
  void (*free)(void*) = [](void*) {};
  void (*libc_free)(void*) = [](void*) {};

  void* (*realloc)(void*, std::size_t) = nullptr;
  void* (*libc_realloc)(void*, std::size_t) = nullptr;
  void* (*memalign)(std::size_t, std::size_t) = nullptr;
  void* (*aligned_alloc)(std::size_t, std::size_t) = nullptr;
  int (*posix_memalign)(void**, std::size_t, std::size_t) = nullptr;
  void* (*valloc)(std::size_t) = nullptr;
  void* (*pvalloc)(std::size_t) = nullptr;
  std::size_t (*malloc_usable_size)(void*) = nullptr;
  int (*malloc_trim)(std::size_t) = nullptr;

  bool is_glibcs = false;
  bool is_looked_up = false;
};

extern NextMalloc looked_up_malloc;

void look_up_next_malloc() noexcept;

/// The first call comes before the process has a second thread, because starting one allocates.
inline const NextMalloc& next_malloc() noexcept {
  if (!looked_up_malloc.is_looked_up) [[unlikely]]
    look_up_next_malloc();
  return looked_up_malloc;
}

/// Whether the program's `free` and `realloc` are ours. If it has its own, or another library's
/// come first, there is no telling where they would take our blocks.
[[nodiscard]] bool is_first_malloc() noexcept;

}  // namespace tenure::preload
