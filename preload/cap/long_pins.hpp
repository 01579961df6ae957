#pragma once

// A *long pin* outlasts the call that made it. It keeps memory from being paged until its block is
// freed, or its pages are unmapped. None is refused. If they take more than the cap, the process
// goes on above it.

#include "device/extent.hpp"
#include "os/ranked_mutex.hpp"
#include "os/storage.hpp"

namespace tenure::preload {

enum class LongPinKind {
  // These two apply to any memory, and keep it from being frozen too.

  /// The kernel or a device goes on using it after the call, or treats it specially.
  Kernel,
  /// It also ends with `munlock`.
  Lock,

  // The rest only keep frames open.

  /// A stack, or what libc hands to the kernel by itself.
  Open,
  /// The protection is restored when it ends.
  Protection,
  /// The program maps something else there, which is taken away when it ends.
  Overlay,
  /// It is to be left out of core dumps. That applies to any memory, and is renewed after freezing.
  Undumped,
};

/// The workspace's live block that an address lies in, or nothing.
[[nodiscard]] detail::Extent block_at(std::uintptr_t address) noexcept;

// These keep errno.

void pin_for_long(detail::Extent memory, LongPinKind kind) noexcept;
/// For one of the many transfers that some memory may see. It pins its surroundings too, so that
/// the next transfers need no pin of their own.
void pin_buffer_for_long(detail::Extent memory, LongPinKind kind = LongPinKind::Kernel) noexcept;
/// For a call that the kernel may refuse on a mapping of a file. What is frozen is thawed first.
void pin_as_anonymous(detail::Extent memory) noexcept;

[[nodiscard]] bool has_long_pins_on_blocks() noexcept;
[[nodiscard]] bool has_long_pin_in(detail::Extent memory) noexcept;
/// Ends the pins that start in a block which is about to go. Returns false if the block could not
/// be made as it was, and so must never be used again.
[[nodiscard]] bool release_long_pins(detail::Extent block) noexcept;
/// Ends those of one kind that lie wholly in this memory.
void release_long_pins_of(LongPinKind kind, detail::Extent memory) noexcept;
/// Ends those that lie wholly in pages which have been unmapped.
void forget_long_pins(detail::Extent pages) noexcept;
/// Has those that keep pages follow them to where `mremap` has put them.
void move_long_pins(detail::Extent source, detail::Extent target) noexcept;

/// With the mutex: appends what must not be frozen.
void list_long_pins(detail::OwnVector<detail::Extent>& held);
/// With the mutex: gives the advice again that replacing pages has lost.
void renew_advice() noexcept;

/// In a forked child: ends the pins of the calls that the parent's other threads were making.
void keep_only_long_pins() noexcept;
[[nodiscard]] detail::RankedMutex& long_pins_mutex() noexcept;

}  // namespace tenure::preload
