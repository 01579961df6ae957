#pragma once

// The functions that the program would call if this library were not there.

#include <sys/resource.h>
#include <sys/types.h>

#include <cstddef>

/// Marks a function that takes the place of libc's.
#define TENURE_INTERPOSE extern "C" [[gnu::visibility("default")]]

namespace tenure::preload {

/// They are glibc's, or those of a library that comes later in LD_PRELOAD.
struct NextFunctions {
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

  int (*register_atfork)(void (*)(), void (*)(), void (*)(), void*) = nullptr;
  int (*mallopt)(int, int) = nullptr;
  long (*syscall)(long, ...) = nullptr;
  int (*prctl)(int, ...) = nullptr;
  int (*madvise)(void*, std::size_t, int) = nullptr;
  int (*setrlimit)(__rlimit_resource_t, const rlimit*) = nullptr;
  int (*prlimit)(pid_t, __rlimit_resource, const rlimit*, rlimit*) = nullptr;
  int (*mlockall)(int) = nullptr;
  int (*unshare)(int) = nullptr;
  int (*setns)(int, int) = nullptr;
  int (*setuid)(uid_t) = nullptr;
  int (*seteuid)(uid_t) = nullptr;
  int (*setreuid)(uid_t, uid_t) = nullptr;
  int (*setresuid)(uid_t, uid_t, uid_t) = nullptr;
  int (*setgid)(gid_t) = nullptr;
  int (*setegid)(gid_t) = nullptr;
  int (*setregid)(gid_t, gid_t) = nullptr;
  int (*setresgid)(gid_t, gid_t, gid_t) = nullptr;
  int (*setgroups)(std::size_t, const gid_t*) = nullptr;
  int (*initgroups)(const char*, gid_t) = nullptr;
  void (*exit_at_once)(int) = nullptr;

  bool is_glibc_malloc = false;
  bool is_looked_up = false;
};

extern NextFunctions next_functions;

void look_up_next_functions() noexcept;

/// The first call comes before the process has a second thread, because starting one allocates.
inline const NextFunctions& next() noexcept {
  if (!next_functions.is_looked_up) [[unlikely]]
    look_up_next_functions();
  return next_functions;
}

/// Whether the program's `free` and `realloc` are ours. If it has its own, or another library's
/// come first, there is no telling where they would take our blocks.
[[nodiscard]] bool is_first_malloc() noexcept;

}  // namespace tenure::preload
