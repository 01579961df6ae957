#pragma once

// What a cap adds to the malloc family. The blocks are the workspace's, as they are without one.

#include <cstddef>

#include "workspace/common/request.hpp"

namespace tenure::preload {

// As in served_blocks.hpp.

[[nodiscard]] void* allocate_capped(const detail::Request& request, const void* caller) noexcept;
void free_capped(void* block) noexcept;
[[nodiscard]] void* resize_capped(void* block, std::size_t bytes, const void* caller) noexcept;

/// Whether glibc would resize this block of its own by an `mremap` that we do not see, which goes
/// wrong once memory may be frozen.
[[nodiscard]] bool must_be_copied(const void* block) noexcept;

/// What this thread has asked for since it last told the cap.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::size_t untold_bytes = 0;
void tell_growth(const void* caller) noexcept;

/// The process is about to take memory, so it may now be worth watching.
[[gnu::always_inline]] inline void count_growth(std::size_t bytes, const void* caller) noexcept {
  constexpr std::size_t kBytesWorthTelling = std::size_t{1} << 20;
  untold_bytes += bytes;
  if (untold_bytes >= kBytesWorthTelling) [[unlikely]]
    tell_growth(caller);
}

}  // namespace tenure::preload
