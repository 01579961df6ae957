#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "workspace/pool/chunk_supply.hpp"
#include "workspace/pool/page_table.hpp"
#include "workspace/pool/policy/residency_policy.hpp"

namespace tenure::detail {

/// The parts of a new block that may not be zero. Where there are many, some cover clean pages too.
class DirtyExtents {
 public:
  /// Those that come in descending order of frames are merged where they meet.
  void add(Extent extent) noexcept;

  [[nodiscard]] const Extent* begin() const noexcept { return extents_.data(); }
  [[nodiscard]] const Extent* end() const noexcept { return extents_.data() + count_; }

 private:
  std::array<Extent, 8> extents_{};
  std::size_t count_ = 0;
};

/// Puts memory under blocks and takes it away again: it asks the policy, and has the page table do
/// what the policy says. Not thread-safe.
class PageSupply {
 public:
  struct Order {
    Extent extent;
    Fill fill = Fill::Warm;
    bool wants_huge_pages = false;
    bool is_last_resort = false;
    DirtyExtents* dirty = nullptr;  ///< filled in, unless it is null
    /// The paging layer will supply the memory, and say what is dirty.
    bool has_frames = false;
  };

  PageSupply(PageTable& table, ResidencyPolicy& policy, const MemoryTraits& memory) noexcept
      : table_(table), policy_(policy), memory_(memory) {}

  /// Makes the pages busy and resident. If it returns false, because they do not fit the budget,
  /// or if it throws, they are not busy.
  [[nodiscard]] bool occupy(const Order& order);
  void vacate(Extent extent) noexcept;
  /// As `wants_huge_pages`, but for whole frames that are busy already.
  void advise_huge(Extent frames) noexcept;

  /// The longest run of whole frames under a sparse block that it has not borrowed.
  [[nodiscard]] Extent own_frames(Extent block) noexcept;

  /// Whether `occupy` needs idle memory that the device may still be using.
  [[nodiscard]] bool needs_wait(Extent extent);
  /// Only the driver's memory has any.
  [[nodiscard]] ChunkSupply& chunks() noexcept { return chunks_; }

  /// Moves the memory of whole, busy frames to addresses that are not busy, one frame after the
  /// other until the region refuses. Returns how many bytes went, which are now busy there instead.
  [[nodiscard]] std::size_t move_busy_frames(Extent source, std::uintptr_t target);

  /// Releases what is above the allowance, up to about `most_bytes`. Returns how much went.
  std::size_t shrink(std::size_t most_bytes = SIZE_MAX) noexcept;
  void release_all_idle() noexcept;

 private:
  void occupy_frames(Extent extent);
  /// Returns false if that does not fit the budget.
  bool fill(const Order& order, const PageTable::Shortfall& shortfall);
  void renew_idle_frames(const Order& order);
  void release_for_sparse_block(const Order& order) noexcept;
  void make_huge_if_earned(PageTable::Frame& frame, std::uintptr_t address, Pages used_pages);
  void move_idle_frames_in(Extent extent, std::size_t needed, std::size_t allowed);
  void commit(const Order& order, std::size_t allowed);
  void release_down_to(Allowance allowed) noexcept;
  void list_dirty(Extent extent, DirtyExtents& dirty) noexcept;

  PageTable& table_;
  ResidencyPolicy& policy_;
  MemoryTraits memory_;
  ChunkSupply chunks_{table_};
};

}  // namespace tenure::detail
