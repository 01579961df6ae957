#pragma once

#include <array>
#include <cstdint>

#include "shape/shape_entry.hpp"

namespace tenure::detail {

/// The entries that this thread looked up lately, each with a stock of references bought in bulk.
/// Taking and returning one of those needs no lock and no atomic. References are interchangeable,
/// so a handle may still be copied or dropped on any thread.
class RecentShapes {
 public:
  struct Slot {
    ShapeEntry* entry = nullptr;
    std::uint64_t kind = 0;  // the cache's, and 0 without an entry
    std::int64_t stock = 0;  // at least 1 while there is an entry, which keeps it alive

    void take() noexcept {
      if (--stock != 0) return;
      entry->add_references(kBatch);
      stock = kBatch;
    }
  };

  /// The slot that `matches`, of the two where an entry with this hash can be; or null.
  template <class Predicate>
  static Slot* find(std::uint32_t hash, Predicate matches) noexcept {
    if (slots == nullptr) return nullptr;
    Slot* const pair = pair_for(hash);
    if (matches(pair[0])) return &pair[0];
    return matches(pair[1]) ? &pair[1] : nullptr;
  }

  static void add_reference(ShapeEntry& entry) noexcept {
    Slot* const slot = slot_of(entry);
    slot != nullptr ? slot->take() : entry.add_references(1);
  }

  static void drop_reference(ShapeEntry& entry) noexcept {
    if (Slot* const slot = slot_of(entry)) {
      ++slot->stock;
    } else {
      entry.drop_references(1);
    }
  }

  /// The caller holds a reference to the entry.
  static void remember(ShapeEntry& entry, std::uint64_t kind);
  static void forget_all() noexcept;

 private:
  static constexpr std::int64_t kBatch = 1 << 20;
  using Slots = std::array<Slot, 256>;
  struct Owner;

  static Slot* pair_for(std::uint32_t hash) noexcept { return &(*slots)[hash >> 25 << 1]; }
  static Slot* slot_of(const ShapeEntry& entry) noexcept {
    return find(entry.hash, [&](const Slot& slot) { return slot.entry == &entry; });
  }

  [[gnu::tls_model("initial-exec")]] static constinit thread_local Slots* slots;
};

}  // namespace tenure::detail
