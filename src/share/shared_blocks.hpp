#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "device/address_map.hpp"

namespace tenure::detail {

/// Marks the blocks that may have shared pieces, so that `free` can tell without a lock. Any thread
/// may use it.
class SharedBlocks {
 public:
  /// So no two of them start within that.
  static constexpr std::size_t kLeastBytes = kFrameBytes / 32;

  /// Returns false if there is no memory for it.
  [[nodiscard]] bool mark(std::uintptr_t block) noexcept {
    Bits* const bits = frames_.make(block);
    if (bits != nullptr) *bits |= bit_of(block);
    return bits != nullptr;
  }
  [[nodiscard]] bool is_marked(std::uintptr_t block) const noexcept {
    const Bits* const bits = frames_.find(block);
    return bits != nullptr && (*bits & bit_of(block)) != 0;
  }
  void unmark(std::uintptr_t block) noexcept {
    if (Bits* const bits = frames_.find(block)) *bits &= ~bit_of(block);
  }

  /// A model has many tensors of each size, so the next one of this size will be filled too.
  void note_shared_whole(std::size_t bytes) noexcept { size_like(bytes) = bytes / kPageBytes; }
  [[nodiscard]] bool was_shared_whole(std::size_t bytes) noexcept {
    return size_like(bytes) == bytes / kPageBytes;
  }

 private:
  using Bits = std::atomic<std::uint32_t>;

  static std::uint32_t bit_of(std::uintptr_t block) noexcept {
    return 1U << block % kFrameBytes / kLeastBytes;
  }

  std::atomic<std::size_t>& size_like(std::size_t bytes) noexcept {
    return sizes_[bytes / kPageBytes % sizes_.size()];
  }

  AddressMap<Bits> frames_;
  std::array<std::atomic<std::size_t>, 61> sizes_{};  // in pages
};

}  // namespace tenure::detail
