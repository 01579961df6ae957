#pragma once

// A system call fails with EFAULT on a frame that is closed, so its memory is pinned meanwhile.
// That is also done before the handover, which may come while the call is waiting.

#include <cstdint>

#include "device/extent.hpp"
#include "swap/frame_gate.hpp"
#include "workspace/common/owner.hpp"

namespace tenure::preload {

/// Whether the address is the swapper's, or would become its at the handover.
[[gnu::always_inline]] inline bool may_be_swapped(const void* address) noexcept {
  return detail::owner_of(address) != nullptr ||
         detail::FrameGate::is_swapped(detail::address_of(address));
}

/// Opens as much of the memory as may be swapped, from its start, and keeps that open. Returns what
/// to give to `unpin`. Both keep errno, and a signal handler may call them.
[[nodiscard]] detail::Extent pin(detail::Extent memory, detail::Access access) noexcept;
void unpin(detail::Extent pinned) noexcept;

[[nodiscard]] bool has_handed_over() noexcept;

}  // namespace tenure::preload
