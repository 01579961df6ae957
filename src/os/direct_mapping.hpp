#pragma once

// The calls on mappings as the kernel has them. Under a cap, libc's functions lead back to us.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/align.hpp"
#include "device/extent.hpp"

namespace tenure::detail {

inline constexpr int kReadAndWrite = PROT_READ | PROT_WRITE;

// Advice from Linux 5.14 and 6.1 on.
inline constexpr int kPopulateForReading = 22;
inline constexpr int kPopulateForWriting = 23;
inline constexpr int kCollapse = 25;

/// Maps privately, at any address unless `flags` say otherwise. Returns 0 and sets errno if it
/// cannot. A descriptor of -1 stands for zeros.
inline std::uintptr_t map_private(Extent pages, int protection, int flags, int descriptor = -1,
                                  std::size_t offset = 0) noexcept {
  flags |= MAP_PRIVATE | MAP_NORESERVE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
  const long address = syscall(SYS_mmap, pages.address, pages.bytes, long{protection}, long{flags},
                               long{descriptor}, offset);
  return address != -1 ? address : 0;
}

inline void unmap(Extent pages) noexcept { syscall(SYS_munmap, pages.address, pages.bytes); }

inline bool advise(Extent pages, int advice) noexcept {
  return syscall(SYS_madvise, pages.address, pages.bytes, advice) == 0;
}

inline bool protect(Extent pages, int protection) noexcept {
  return syscall(SYS_mprotect, pages.address, pages.bytes, long{protection}) == 0;
}

/// The whole pages that a range touches.
inline Extent touched_pages(Extent memory) noexcept {
  const std::uintptr_t first = align_down(memory.address, kernel_page_bytes());
  return {first, align_up(memory.end(), kernel_page_bytes()) - first};
}

}  // namespace tenure::detail
