#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "device/extent.hpp"
#include "device/mapped_allocator.hpp"
#include "device/region.hpp"

// Weak, so that one build serves programs with and without LeakSanitizer.
// NOLINTBEGIN(readability-identifier-naming): the names are the sanitizer's
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __lsan_register_root_region(const void*,
                                                                           std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace tenure::detail {

/// A T for each frame of the 48-bit address space, which is all that `mmap` returns unless asked
/// for more. It starts as zero bytes. Any thread, and a signal handler, may use it. Memory is taken
/// only for the parts that are used.
template <class T>
class AddressMap {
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
    } else if (std::is_pointer_v<T> && __lsan_register_root_region != nullptr) {
      __lsan_register_root_region(leaf, kLeafBytes);  // it may be all that leads to an object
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

/// The same for a pointer that one thread publishes to others. Give it static storage.
template <class T>
class PointerMap {
 public:
  /// Null unless it has been set.
  [[nodiscard]] T* at(std::uintptr_t address) const noexcept {
    T** const slot = slots_.find(address);
    return slot != nullptr ? std::atomic_ref(*slot).load(std::memory_order_acquire) : nullptr;
  }

  /// Sets whole frames, all or none. It can throw only for frames that have never been set.
  void set(Extent frames, T* value) {
    frames.for_each_frame([&](std::uintptr_t frame) {
      if (slots_.make(frame) == nullptr) throw_bad_alloc();
    });
    frames.for_each_frame([&](std::uintptr_t frame) {
      std::atomic_ref(*slots_.find(frame)).store(value, std::memory_order_release);
    });
  }

  /// Clears the pointer of a frame that has been set, and returns it.
  T* take(std::uintptr_t frame) noexcept {
    return std::atomic_ref(*slots_.find(frame)).exchange(nullptr);
  }

 private:
  AddressMap<T*> slots_;
};

}  // namespace tenure::detail
