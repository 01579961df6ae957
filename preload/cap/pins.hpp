#pragma once

// A system call fails with EFAULT on a frame that is closed, so its memory is pinned meanwhile.
// That is also done before the handover, which may come while the call is waiting.

#include <cstdint>

#include "device/extent.hpp"
#include "swap/frame_gate.hpp"
#include "workspace/common/owner.hpp"

namespace tenure::preload {

/// Whether the address is the swapper's, or would become its at the handover. It takes no lock.
[[gnu::always_inline]] inline bool may_be_swapped(const void* address) noexcept {
  return detail::frame_owners.at(detail::address_of(address)) != nullptr ||
         detail::FrameGate::is_swapped(detail::address_of(address));
}

/// Opens as much of the memory as may be swapped, from its start, and keeps that open. Returns what
/// to give to `unpin`. Both keep errno, and a signal handler may call them.
[[nodiscard]] detail::Extent pin(detail::Extent memory, detail::Access access) noexcept;
void unpin(detail::Extent pinned) noexcept;

/// Whether frames may be closed now. If not, pinning memory costs no room.
[[nodiscard]] bool is_paging() noexcept;

// These two are for a call that needs more than a few frames at once, while the process is paging.

[[nodiscard]] bool is_small_enough_to_pin(std::size_t bytes) noexcept;
/// A nameless file on the disk that is paged to, or -1.
[[nodiscard]] int make_scratch_file() noexcept;

/// Gives up paging for good, and returns once all blocks are ordinary memory. `reason` is as for
/// `Cap::note_obstacle`. It keeps errno.
void stop_paging(const char* reason) noexcept;
/// The same if the kernel can reach the program's memory unseen.
void stop_paging_if_unsafe() noexcept;

}  // namespace tenure::preload
