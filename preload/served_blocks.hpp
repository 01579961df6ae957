#pragma once

// Where the malloc family takes large blocks: to the workspace, in the library that keeps a cap by
// way of that.

#include <cstddef>

#include "preload/cap/capped_blocks.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/has_cap.hpp"
#include "preload/record/recorded_memory.hpp"

namespace tenure::preload {

[[gnu::always_inline]] inline bool is_served(const void* block) noexcept {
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

/// Null if the block is as it was.
inline void* resize_served(void* block, std::size_t bytes, const void* caller) noexcept {
  if constexpr (kHasCap) return resize_capped(block, bytes, caller);
  return resize_large(block, bytes);
}

/// Call before the next malloc gets a request.
[[gnu::always_inline]] inline void note_unserved(std::size_t bytes, const void* caller) noexcept {
  if constexpr (kHasCap) count_growth(bytes, caller);
}

/// Call with each block that the program gets, and with what the next has returned if it was
/// resized.
[[gnu::always_inline]] inline void* handed_out(void* block, std::size_t bytes, const void* caller,
                                               Charge replaced = {}) noexcept {
  if constexpr (kHasCap) return recorded(block, bytes, caller, replaced);
  return block;
}

/// Call before it is freed or resized.
[[gnu::always_inline]] inline Charge handed_back(const void* block,
                                                 bool is_resized = false) noexcept {
  if constexpr (kHasCap) return unrecord(block, is_resized);
  return {};
}

/// Whether the next malloc may be asked to resize one of its blocks.
inline bool can_next_resize(const void* block) noexcept {
  if constexpr (kHasCap) return !must_be_copied(block);
  return true;
}

}  // namespace tenure::preload
