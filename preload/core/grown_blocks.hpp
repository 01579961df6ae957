#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/align.hpp"
#include "device/region.hpp"

namespace tenure::preload {

/// Remembers how many pages some resized blocks have, so that a string which grows by a few bytes
/// at a time needs no lock until it fills its last page. Thread-safe. Any entry may be displaced.
class GrownBlocks {
 public:
  /// `bytes` are a whole number of pages.
  void remember(const void* block, std::size_t bytes) noexcept {
    slot_of(block).store(entry_for(block, bytes), std::memory_order_relaxed);
  }

  /// Call before the block is freed or resized.
  void forget(const void* block) noexcept {
    std::atomic<std::uint64_t>& slot = slot_of(block);
    if (slot.load(std::memory_order_relaxed) != 0) slot.store(0, std::memory_order_relaxed);
  }

  [[nodiscard]] bool has_size(const void* block, std::size_t bytes) noexcept {
    const std::uint64_t entry = entry_for(block, bytes);
    return entry != 0 && slot_of(block).load(std::memory_order_relaxed) == entry;
  }

 private:
  /// The rest of an entry holds the number of the first page, of an address of up to 48 bits.
  static constexpr int kCountBits = 28;

  /// 0 for a block that no entry can describe.
  static std::uint64_t entry_for(const void* block, std::size_t bytes) noexcept {
    const std::uintptr_t address = detail::address_of(block);
    const std::size_t pages = bytes / detail::kPageBytes;
    if (address % detail::kPageBytes != 0 || pages >> kCountBits != 0) return 0;
    return address / detail::kPageBytes << kCountBits | pages;
  }

  std::atomic<std::uint64_t>& slot_of(const void* block) noexcept {
    return slots_[detail::address_of(block) / detail::kPageBytes % slots_.size()];
  }

  std::array<std::atomic<std::uint64_t>, 61> slots_{};
};

}  // namespace tenure::preload
