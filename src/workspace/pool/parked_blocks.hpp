#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "workspace/pool/page_table.hpp"

namespace tenure::detail {

/// The last few blocks that were freed, while the program keeps asking for the size that it has
/// just freed. Handing such a block out whole saves merging it with its neighbours and splitting it
/// off again. Not thread-safe.
class ParkedBlocks {
 public:
  /// Returns the block that is not parked afterwards: this one, an older one, or an empty one.
  Extent park(Extent block) noexcept {
    last_freed_size_ = block.bytes;
    if (frees_to_park_ == 0) return block;
    --frees_to_park_;
    if (count_ < blocks_.size()) {
      blocks_[count_++] = block;
      return {};
    }
    return std::exchange(blocks_[evictions_++ % blocks_.size()], block);
  }

  /// The address of one of exactly this size, or 0.
  std::uintptr_t take(std::size_t size, std::size_t alignment) noexcept {
    if (size == last_freed_size_) frees_to_park_ = 2;
    for (std::size_t index = count_; index-- > 0;) {
      if (blocks_[index].bytes == size && (blocks_[index].address & (alignment - 1)) == 0) {
        return std::exchange(blocks_[index], blocks_[--count_]).address;
      }
    }
    return 0;
  }

  /// The address of any one, or 0.
  std::uintptr_t take_any() noexcept { return count_ != 0 ? blocks_[--count_].address : 0; }

 private:
  std::array<Extent, 4> blocks_{};
  std::size_t count_ = 0;
  std::size_t evictions_ = 0;
  std::size_t last_freed_size_ = 0;
  std::size_t frees_to_park_ = 0;
};

}  // namespace tenure::detail
