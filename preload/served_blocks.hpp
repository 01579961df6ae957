#pragma once

// Where the malloc family takes large blocks: to the workspace or, in the library that keeps a cap,
// to whichever of the workspace and the swapper has them.

#include <cstddef>
#include <optional>

#include "preload/cap/capped_blocks.hpp"
#include "preload/cap/has_cap.hpp"
#include "preload/large_blocks.hpp"

namespace tenure::preload {

/// Nothing if the next malloc is to serve the request, and null if the request must fail.
using Answer = std::optional<void*>;

inline Answer unless_null(void* block) noexcept {
  return block != nullptr ? Answer(block) : Answer();
}

[[gnu::always_inline]] inline bool is_served(const void* block) noexcept {
  if constexpr (kHasCap) return may_be_swapped(block);
  return detail::owner_of(block) != nullptr;
}

inline Answer allocate_served(const detail::Request& request, const void* caller) noexcept {
  if constexpr (kHasCap) return allocate_capped(request, caller);
  return unless_null(allocate_large(request, caller));
}

inline void free_served(void* block) noexcept {
  if constexpr (kHasCap) return free_capped(block);
  free_large(block);
}

inline std::size_t size_of_served(const void* block) noexcept {
  if constexpr (kHasCap) return size_of_capped(block);
  return usable_size(block);
}

inline Answer resize_served(void* block, std::size_t bytes, const void* caller) noexcept {
  if constexpr (kHasCap) return resize_capped(block, bytes, caller);
  return unless_null(resize_large(block, bytes));
}

/// Call before the next malloc gets a request.
[[gnu::always_inline]] inline void note_unserved(std::size_t bytes, const void* caller) noexcept {
  if constexpr (kHasCap) count_other_memory(bytes, caller);
}

}  // namespace tenure::preload
