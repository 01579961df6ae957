#pragma once

#include <atomic>
#include <cstdint>

#include "device/address_map.hpp"

namespace tenure::detail {

/// What the program may do to a frame without a fault.
enum class Access : std::uint8_t { None, Read, Write };

/// The one word of a frame that is read and changed without a lock.
///
/// The kernel takes no fault on our behalf, so whoever hands it memory *pins* those frames first. A
/// frame with a pin is never closed. Any frame can be pinned, also one that is attached only later.
class FrameGate {
 public:
  /// Null if no frame near this one has ever been pinned or attached.
  [[nodiscard]] static FrameGate* find(std::uintptr_t address) noexcept {
    return table().find(address);
  }
  /// Null if there is no memory for it.
  [[nodiscard]] static FrameGate* make(std::uintptr_t address) noexcept {
    return table().make(address);
  }

  /// Whether the frame at this address belongs to a `FramePager`.
  [[nodiscard]] static bool is_attached(std::uintptr_t address) noexcept {
    const FrameGate* const gate = find(address);
    return gate != nullptr && (gate->word_.load(std::memory_order_acquire) & kAttached) != 0;
  }

  /// Whether it lies under a mapped file, of which a pager may get some frames.
  [[nodiscard]] static bool is_candidate(std::uintptr_t address) noexcept {
    const FrameGate* const gate = find(address);
    return gate != nullptr && (gate->word_.load(std::memory_order_acquire) & kCandidate) != 0;
  }
  void set_candidate(bool is_one) noexcept { is_one ? word_ |= kCandidate : word_ &= ~kCandidate; }

  /// Returns whether the frame already allows the access. If not, its pager has to open it.
  [[nodiscard]] bool pin(Access access) noexcept {
    return (word_++ & (access == Access::Write ? kUnreadable | kUnwritable : kUnreadable)) == 0;
  }
  /// A pin that a `fork` has cleared counts as gone already.
  void unpin() noexcept {
    std::uint32_t word = word_;
    while ((word & kPins) != 0 && !word_.compare_exchange_weak(word, word - 1)) {
    }
  }
  [[nodiscard]] bool is_pinned() const noexcept { return (word_ & kPins) != 0; }

  /// For a forked child, which lacks the threads that had made them.
  static void clear_all_pins() noexcept {
    table().for_each([](FrameGate& gate) {
      if (gate.is_pinned()) gate.word_ &= ~kPins;
    });
  }

  // The rest is for the pager, which changes the protection after a close and before an open.

  void set_attached(bool is_attached) noexcept {
    is_attached ? word_ |= kAttached : word_ &= kPins | kCandidate;
  }

  /// Returns false if the frame is pinned.
  [[nodiscard]] bool close() noexcept {
    std::uint32_t word = word_ & ~kPins;
    return word_.compare_exchange_strong(word, word | kUnreadable | kUnwritable);
  }
  /// For a frame that has never been open, and on which a pin can therefore mean nothing.
  void close_despite_pins() noexcept { word_ |= kUnreadable | kUnwritable; }

  void open(Access access) noexcept {
    word_ &= ~(access == Access::Write ? kUnreadable | kUnwritable : kUnreadable);
  }

 private:
  static constexpr std::uint32_t kAttached = 1U << 31;
  static constexpr std::uint32_t kUnreadable = 1U << 30;
  static constexpr std::uint32_t kUnwritable = 1U << 29;
  static constexpr std::uint32_t kCandidate = 1U << 28;
  static constexpr std::uint32_t kPins = kCandidate - 1;

  static AddressMap<FrameGate>& table() noexcept {
    static constinit AddressMap<FrameGate> gates;
    return gates;
  }

  std::atomic<std::uint32_t> word_ = 0;
};

}  // namespace tenure::detail
