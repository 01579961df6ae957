#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <atomic>

namespace tenure::preload {

/// Set at the start, and in the child of a `fork`.
inline constinit pid_t own_process = 0;

/// False in a child of `vfork`, which shares our variables with its parent.
[[nodiscard]] inline bool is_own_process() noexcept { return getpid() == own_process; }

/// Whether the program has put itself under a seccomp filter. From then on any system call that
/// glibc's malloc would not make can kill it.
inline constinit std::atomic<bool> is_confined = false;

}  // namespace tenure::preload
