#pragma once

// A *hold* is a pin that lasts until its block is freed. It is for memory that the kernel or a
// device goes on using after the call, and for memory whose protection the program has changed.
// None is refused. If they take more than the cap, the process goes on above it.

#include "device/extent.hpp"
#include "swap/ranked_mutex.hpp"

namespace tenure::preload {

enum class HoldKind {
  ForLife,
  /// It also ends with `munlock`.
  Lock,
  /// The protection is restored when it ends.
  Protection,
  /// The program maps something else there, which is taken away when it ends.
  Overlay,
};

/// The live block that an address lies in, if that may be swapped, or nothing.
[[nodiscard]] detail::Extent block_at(std::uintptr_t address) noexcept;

// These two ignore memory that is never swapped, and keep errno.

void hold(detail::Extent memory, HoldKind kind = HoldKind::ForLife) noexcept;
/// For one of the many transfers that a block may see. It holds all that the block has in the same
/// frames, which stay in RAM anyway, so that the next transfers need no hold of their own.
void hold_buffer(detail::Extent memory) noexcept;

[[nodiscard]] bool has_holds() noexcept;
/// Ends the holds that start in a block which is about to go. Returns false if the block could not
/// be made as it was, and so must never be used again.
[[nodiscard]] bool release_holds(detail::Extent block) noexcept;
/// Ends the locks that lie wholly in this memory.
void release_locks(detail::Extent memory) noexcept;
/// Ends those that start in memory which can no longer be swapped, and leaves that as it is.
void forget_holds(detail::Extent memory) noexcept;

/// In a forked child: ends the pins of the calls that the parent's other threads were making.
void keep_only_held_pins() noexcept;
[[nodiscard]] detail::RankedMutex& holds_mutex() noexcept;

}  // namespace tenure::preload
