#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "device/region.hpp"

namespace tenure::detail {

/// A pointer for each frame of the address space, which any thread can read without a lock.
///
/// It is a two-level table over 48-bit addresses, which is all that mmap returns unless asked for
/// more. Its leaves are never freed, so give it static storage.
template <class T>
class FrameMap {
 public:
  /// Null unless it has been set.
  [[nodiscard]] T* at(std::uintptr_t address) const noexcept {
    const std::size_t frame = address / kFrameBytes;
    if (frame / kFramesPerLeaf >= kLeaves) return nullptr;
    T** const leaf = leaves_[frame / kFramesPerLeaf].load(std::memory_order_acquire);
    if (leaf == nullptr) return nullptr;
    return std::atomic_ref(leaf[frame % kFramesPerLeaf]).load(std::memory_order_acquire);
  }

  /// Sets whole frames, all or none. It can throw only for frames that have never been set.
  void set(std::uintptr_t address, std::size_t bytes, T* value) {
    const std::size_t first = address / kFrameBytes;
    const std::size_t end = first + bytes / kFrameBytes;
    for (std::size_t frame = first; frame < end; ++frame) slot_for(frame);
    for (std::size_t frame = first; frame < end; ++frame) {
      std::atomic_ref(slot_for(frame)).store(value, std::memory_order_release);
    }
  }

  /// For a frame that has been set before.
  T* exchange(std::uintptr_t address, T* value) noexcept {
    const std::size_t frame = address / kFrameBytes;
    T** const leaf = leaves_[frame / kFramesPerLeaf].load(std::memory_order_acquire);
    return std::atomic_ref(leaf[frame % kFramesPerLeaf]).exchange(value);
  }

  /// Calls `visit(address)` for each frame whose pointer is not null.
  template <class Visit>
  void for_each_set(Visit visit) const {
    for (std::size_t leaf = 0; leaf < kLeaves; ++leaf) {
      if (leaves_[leaf].load(std::memory_order_acquire) == nullptr) continue;
      for (std::size_t frame = leaf * kFramesPerLeaf; frame < (leaf + 1) * kFramesPerLeaf;
           ++frame) {
        if (at(frame * kFrameBytes) != nullptr) visit(frame * kFrameBytes);
      }
    }
  }

 private:
  static constexpr std::size_t kFramesPerLeaf = std::size_t{1} << 13;
  static constexpr std::size_t kLeaves = (std::size_t{1} << 48) / kFrameBytes / kFramesPerLeaf;

  T*& slot_for(std::size_t frame) {
    std::atomic<T**>& root = leaves_[frame / kFramesPerLeaf];
    T** leaf = root.load(std::memory_order_acquire);
    if (leaf == nullptr) {
      // On the heap, where LeakSanitizer follows the pointers.
      auto made = std::make_unique<T*[]>(kFramesPerLeaf);
      if (root.compare_exchange_strong(leaf, made.get())) leaf = made.release();
    }
    return leaf[frame % kFramesPerLeaf];
  }

  std::array<std::atomic<T**>, kLeaves> leaves_{};
};

}  // namespace tenure::detail
