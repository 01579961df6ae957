#pragma once

// Large blocks under a cap. They come from the workspace until the handover, and from the swapper
// after it. The calls are as in served_blocks.hpp.

#include <cstddef>

#include "preload/cap/pins.hpp"
#include "workspace/common/request.hpp"

namespace tenure::preload {

[[nodiscard]] void* allocate_capped(const detail::Request& request, const void* caller) noexcept;
void free_capped(void* block) noexcept;
[[nodiscard]] std::size_t size_of_capped(const void* block) noexcept;
[[nodiscard]] void* resize_capped(void* block, std::size_t bytes, const void* caller) noexcept;

/// What this thread has asked of others since it last told the cap.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::size_t untold_bytes = 0;
void tell_other_memory(const void* caller) noexcept;

/// The process is about to take memory that cannot be paged.
[[gnu::always_inline]] inline void count_other_memory(std::size_t bytes,
                                                      const void* caller) noexcept {
  constexpr std::size_t kBytesWorthTelling = std::size_t{256} << 10;
  untold_bytes += bytes;
  if (untold_bytes >= kBytesWorthTelling) [[unlikely]]
    tell_other_memory(caller);
}

}  // namespace tenure::preload
