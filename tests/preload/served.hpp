#pragma once

// These tests run under `tenure run`. Those of the suite PreloadAnyMalloc also run with jemalloc or
// tcmalloc as the next malloc.

#include <malloc.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iterator>

#include "support/workspaces.hpp"

namespace tenure::test {

/// Odd, so that `is_served` can tell.
inline constexpr std::size_t kLarge = kMiB + 1;

/// Other allocators round an odd size up.
inline bool is_served(void* block, std::size_t odd_bytes) {
  return block != nullptr && malloc_usable_size(block) == odd_bytes;
}

/// After `realloc`, a block of ours has all of its last page but the padding.
inline bool is_served_and_resized(void* block) {
  return (malloc_usable_size(block) + 64) % 4096 == 0;
}

inline void* malloc_filled(std::size_t bytes, int byte) {
  return std::memset(std::malloc(bytes), byte, bytes);
}

inline bool serves_a_request() {
  void* const block = malloc_filled(kLarge, 1);
  const bool was_served = is_served(block, kLarge);
  std::free(block);
  return was_served;
}

/// Enough of them to start the releaser.
inline void leave_idle_pages() { std::free(malloc_filled(40 * kMiB, 1)); }

inline std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

}  // namespace tenure::test
