#pragma once

// A *hold* is a pin that lasts until its block is freed. It is for memory that the kernel or a
// device goes on using after the call, and for memory whose protection the program has changed.

#include "base/fork.hpp"
#include "device/extent.hpp"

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

/// Returns false, and says why, if the cap has no room to keep so much in RAM. `call` is the one
/// that will then be refused. It ignores memory that is never swapped, and keeps errno.
[[nodiscard]] bool hold(detail::Extent memory, const char* call,
                        HoldKind kind = HoldKind::ForLife) noexcept;
/// The same from an address to the end of its block.
[[nodiscard]] bool hold_rest_of_block(const void* address, const char* call) noexcept;

[[nodiscard]] bool has_holds() noexcept;
/// Ends the holds that start in a block which is about to go.
void release_holds(detail::Extent block) noexcept;
/// Ends the locks that lie wholly in this memory.
void release_locks(detail::Extent memory) noexcept;
/// Ends those that start in memory which can no longer be swapped, and leaves that as it is.
void forget_holds(detail::Extent memory) noexcept;

[[nodiscard]] detail::Mutex& holds_mutex() noexcept;

}  // namespace tenure::preload
