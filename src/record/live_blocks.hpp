#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "base/align.hpp"
#include "device/mapped_allocator.hpp"
#include "journal/format.hpp"

namespace tenure::detail::journal {

/// What one block or mapping adds to its site. A sampled block stands for many.
struct Charge {
  Id site = 0;
  std::uint32_t blocks = 0;
  std::size_t bytes = 0;
};

/// The recorded blocks, by their addresses. A process has one. One thread at a time, except for
/// `may_have`.
class LiveBlocks {
 public:
  /// Every `free` asks this, so it takes no lock. It is seldom wrong, and never about a recorded
  /// block.
  [[nodiscard, gnu::always_inline]] static bool may_have(const void* block) noexcept {
    const std::size_t slot = slot_of(address_of(block));
    return (marks[slot / 64].load(std::memory_order_relaxed) >> slot % 64 & 1) != 0;
  }

  /// A forked child does not count what its parent has allocated.
  static void forget_all() noexcept {
    for (std::atomic<std::uint64_t>& word : marks) word.store(0, std::memory_order_relaxed);
  }

  /// There must be none at that address. Throws std::bad_alloc.
  void add(std::uintptr_t block, Charge charge) {
    charges_.emplace(block, charge);
    step(slot_of(block), 1);
  }

  /// 0 if there is none.
  [[nodiscard]] Id site_of(std::uintptr_t block) const noexcept {
    const auto found = charges_.find(block);
    return found != charges_.end() ? found->second.site : 0;
  }

  std::optional<Charge> take(std::uintptr_t block) noexcept {
    const auto found = charges_.find(block);
    if (found == charges_.end()) return std::nullopt;
    const Charge charge = found->second;
    charges_.erase(found);
    step(slot_of(block), -1);
    return charge;
  }

 private:
  static constexpr int kSlotBits = 19;
  static constexpr std::size_t kSlots = std::size_t{1} << kSlotBits;

  /// Neighbours have neighbouring slots, so a run of frees reads few lines of the cache.
  [[gnu::always_inline]] static std::size_t slot_of(std::uintptr_t block) noexcept {
    return (block >> 4 ^ block >> (4 + kSlotBits)) % kSlots;
  }

  /// A count that has reached its end stays there.
  void step(std::size_t slot, int change) noexcept {
    if (counts_[slot] != UINT8_MAX) counts_[slot] += change;
    std::atomic<std::uint64_t>& word = marks[slot / 64];
    const std::uint64_t bit = std::uint64_t{1} << slot % 64;
    const std::uint64_t others = word.load(std::memory_order_relaxed) & ~bit;
    word.store(counts_[slot] != 0 ? others | bit : others, std::memory_order_relaxed);
  }

  /// A bit for each slot whose count is not 0.
  static inline constinit std::array<std::atomic<std::uint64_t>, kSlots / 64> marks{};
  MappedVector<std::uint8_t> counts_ = MappedVector<std::uint8_t>(kSlots);
  std::unordered_map<std::uintptr_t, Charge> charges_;
};

}  // namespace tenure::detail::journal
