#pragma once

// Where the malloc family takes large blocks: to the workspace or, in the library that keeps a cap,
// to whichever of the workspace and the swapper has them.

#include <cstddef>

#include "preload/cap/capped_blocks.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/has_cap.hpp"

namespace tenure::preload {

[[gnu::always_inline]] inline bool is_served(const void* block) noexcept {
  if constexpr (kHasCap) {
    if (detail::FrameGate::is_swapped(detail::address_of(block))) return true;
  }
  return detail::owner_of(block) != nullptr;
}

/// Null if the next malloc is to serve the request.
inline void* allocate_served(const detail::Request& request, const void* caller) noexcept {
  if constexpr (kHasCap) return allocate_capped(request, caller);
  return allocate_large(request, caller);
}

inline void free_served(void* block) noexcept {
  if constexpr (kHasCap) return free_capped(block);
  free_large(block);
}

inline std::size_t size_of_served(const void* block) noexcept {
  if constexpr (kHasCap) return size_of_capped(block);
  return usable_size(block);
}

/// Null if the block is as it was.
inline void* resize_served(void* block, std::size_t bytes, const void* caller) noexcept {
  if constexpr (kHasCap) return resize_capped(block, bytes, caller);
  return resize_large(block, bytes);
}

/// Call before the next malloc gets a request.
[[gnu::always_inline]] inline void note_unserved(std::size_t bytes, const void* caller) noexcept {
  if constexpr (kHasCap) count_other_memory(bytes, caller);
}

}  // namespace tenure::preload
