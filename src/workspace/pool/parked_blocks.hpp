#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "device/extent.hpp"

namespace tenure::detail {

/// The last few blocks that were freed, while the program keeps asking for sizes that it has just
/// freed. Handing such a block out whole saves merging it with its neighbours and splitting it off
/// again. Not thread-safe.
class ParkedBlocks {
 public:
  /// It parks nothing until so many requests in a row have been for such a size.
  explicit ParkedBlocks(std::size_t least_repeats) noexcept : least_repeats_(least_repeats) {}

  /// Returns the block that is not parked afterwards: this one, an older one, or an empty one.
  Extent park(Extent block) noexcept {
    if (!was_just_freed(block.bytes)) {
      freed_sizes_[new_sizes_++ % kCapacity] = block.bytes;
      return block;
    }
    if (repeats_ < least_repeats_) return block;
    bytes_ += block.bytes;
    if (count_ < kCapacity) {
      blocks_[count_++] = block;
      return {};
    }
    const Extent evicted = std::exchange(blocks_[evictions_++ % kCapacity], block);
    bytes_ -= evicted.bytes;
    return evicted;
  }

  /// The address of one of exactly this size, or 0.
  std::uintptr_t take(std::size_t size, std::size_t alignment) noexcept {
    for (std::size_t index = count_; index-- > 0;) {
      if (blocks_[index].bytes == size && (blocks_[index].address & (alignment - 1)) == 0)
        return remove(index).address;
    }
    repeats_ = was_just_freed(size) ? repeats_ + 1 : 0;
    return 0;
  }

  /// Any one, or an empty one.
  Extent take_any() noexcept { return count_ != 0 ? remove(count_ - 1) : Extent(); }

  void forget_repeats() noexcept { repeats_ = 0; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

 private:
  static constexpr std::size_t kCapacity = 4;

  [[nodiscard]] bool was_just_freed(std::size_t size) const noexcept {
    return std::ranges::find(freed_sizes_, size) != freed_sizes_.end();
  }

  Extent remove(std::size_t index) noexcept {
    const Extent removed = blocks_[index];
    if (index != --count_) blocks_[index] = blocks_[count_];
    bytes_ -= removed.bytes;
    return removed;
  }

  std::size_t count_ = 0;
  std::size_t bytes_ = 0;
  std::size_t repeats_ = 0;
  const std::size_t least_repeats_;
  std::array<std::size_t, kCapacity> freed_sizes_{};
  std::array<Extent, kCapacity> blocks_{};
  std::size_t new_sizes_ = 0;
  std::size_t evictions_ = 0;
};

}  // namespace tenure::detail
