#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "base/align.hpp"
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
    return count_for(address_of(block)).load(std::memory_order_relaxed) != 0;
  }

  /// A forked child does not count what its parent has allocated.
  static void forget_all() noexcept {
    for (std::atomic<std::uint8_t>& count : counts) {
      if (count.load(std::memory_order_relaxed) != 0) count.store(0, std::memory_order_relaxed);
    }
  }

  /// There must be none at that address. Throws std::bad_alloc.
  void add(std::uintptr_t block, Charge charge) {
    charges_.emplace(block, charge);
    step(count_for(block), 1);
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
    step(count_for(block), -1);
    return charge;
  }

 private:
  static constexpr int kCountBits = 19;

  /// Neighbours have neighbouring counts, so a run of frees reads few lines of the cache.
  [[gnu::always_inline]] static std::atomic<std::uint8_t>& count_for(
      std::uintptr_t block) noexcept {
    return counts[(block >> 4 ^ block >> (4 + kCountBits)) % counts.size()];
  }

  /// A count that has reached its end stays there.
  static void step(std::atomic<std::uint8_t>& count, int change) noexcept {
    const std::uint8_t old = count.load(std::memory_order_relaxed);
    if (old != UINT8_MAX) count.store(old + change, std::memory_order_relaxed);
  }

  static inline constinit std::array<std::atomic<std::uint8_t>, 1 << kCountBits> counts{};
  std::unordered_map<std::uintptr_t, Charge> charges_;
};

}  // namespace tenure::detail::journal
