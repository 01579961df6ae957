#pragma once

// A system call fails with EFAULT on a frame that is closed, so its memory is pinned meanwhile.
// That is also done before the process has frames, which may come while the call is waiting.

#include <cstdint>

#include "device/extent.hpp"
#include "pager/frame_gate.hpp"
#include "workspace/common/owner.hpp"

namespace tenure::preload {

/// Whether the address lies in the pool or in a large mapped file. It takes no lock.
[[gnu::always_inline]] inline bool may_get_frames(const void* address) noexcept {
  return detail::frame_owners.at(detail::address_of(address)) != nullptr ||
         detail::FrameGate::is_candidate(detail::address_of(address));
}

/// Opens as much of the memory as may get frames, from its start, and keeps that open. Returns what
/// to give to `unpin`. Both keep errno, and a signal handler may call them.
[[nodiscard]] detail::Extent pin(detail::Extent memory, detail::Access access) noexcept;
void unpin(detail::Extent pinned) noexcept;

}  // namespace tenure::preload
