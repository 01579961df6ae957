#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "device/region.hpp"

namespace tenure::detail {

/// A T for each frame of the address space, which starts as zero bytes. Any thread, and a signal
/// handler, may use it. Memory is taken only for the parts that are used.
template <class T>
class FrameTable {
 public:
  /// Null unless `make` has been called for an address near this one.
  [[nodiscard]] T* find(std::uintptr_t address) const noexcept {
    const std::size_t frame = address / kFrameBytes;
    if (frame / kPerLeaf >= kLeaves) return nullptr;
    T* const leaf = leaves_[frame / kPerLeaf].load(std::memory_order_acquire);
    return leaf != nullptr ? leaf + frame % kPerLeaf : nullptr;
  }

  /// Null if there is no memory for it.
  T* make(std::uintptr_t address) noexcept {
    if (T* const existing = find(address)) return existing;
    const std::size_t index = address / kFrameBytes / kPerLeaf;
    if (index >= kLeaves) return nullptr;
    void* const leaf = mmap(nullptr, kLeafBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (leaf == MAP_FAILED) return nullptr;
    T* none = nullptr;
    if (!leaves_[index].compare_exchange_strong(none, static_cast<T*>(leaf))) {
      munmap(leaf, kLeafBytes);
    }
    return find(address);
  }

  /// Calls `visit(item)` for all that have been made, and for others near them.
  template <class Visit>
  void for_each(Visit visit) const {
    for (const std::atomic<T*>& leaf : leaves_) {
      T* const items = leaf.load(std::memory_order_acquire);
      for (std::size_t index = 0; items != nullptr && index < kPerLeaf; ++index)
        visit(items[index]);
    }
  }

  /// No other thread may be using it.
  void clear() noexcept {
    for (std::atomic<T*>& leaf : leaves_) {
      if (leaf != nullptr) munmap(leaf.exchange(nullptr), kLeafBytes);
    }
  }

 private:
  static constexpr std::size_t kPerLeaf = std::size_t{1} << 15;
  static constexpr std::size_t kLeafBytes = kPerLeaf * sizeof(T);
  static constexpr std::size_t kLeaves = (std::size_t{1} << 48) / kFrameBytes / kPerLeaf;

  std::array<std::atomic<T*>, kLeaves> leaves_{};
};

}  // namespace tenure::detail
