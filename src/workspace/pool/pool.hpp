#pragma once

#include <tenure/workspace/stats.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workspace/common/block_source.hpp"
#include "workspace/common/settings.hpp"
#include "workspace/pool/large_heap.hpp"
#include "workspace/pool/small_heap.hpp"

namespace tenure::detail {

/// For an error: how many blocks there are, and the largest.
std::string describe_largest(std::vector<Extent> blocks);

/// The memory of an adaptive workspace, without its features. Thread-safe.
///
/// Large blocks decide the footprint, so all threads place them in one heap, and together stay at
/// their common floor. Small blocks are the frequent ones, so threads that meet at one small heap
/// spread over several.
class Pool final : public BlockSource {
 public:
  /// Its frames are registered to `owner`. `settings` must outlive it.
  Pool(std::unique_ptr<Backing> backing, const Settings& settings, Owner& owner);

  void* allocate(const Request& request) override;
  FreeResult free(void* block) noexcept override;
  std::size_t size_of(const void* block) noexcept override;
  void* resize(void* block, std::size_t bytes, Resizing resizing) override;

  SavedBlock save(const void* block) noexcept override;
  void evict(void* block) noexcept override;
  void* restore(const SavedBlock& saved, bool is_last_resort) override;
  void forget(const SavedBlock& saved) noexcept override;

  void begin_cycle(bool is_alone) noexcept;
  void end_cycle(CycleOverlap overlap) noexcept;
  std::optional<Seconds> poll(const Observation& seen) noexcept;
  void trim() noexcept;
  /// Has the small heaps give up the pages that they keep for their next requests.
  void trim_small_heaps() noexcept;
  /// Trims, and from now on keeps no idle page.
  void close() noexcept;
  /// From now on its last free says so. Returns whether that has happened already.
  [[nodiscard]] bool abandon() noexcept { return large_heap_.abandon(); }

  [[nodiscard]] WorkspaceStats stats() noexcept;
  [[nodiscard]] std::size_t cycle_peak() noexcept;
  [[nodiscard]] std::vector<Extent> blocks();
  /// For the figures that need no exact count of small blocks.
  [[nodiscard]] LargeHeap& large_heap() noexcept { return large_heap_; }

 private:
  [[nodiscard]] std::span<const std::unique_ptr<SmallHeap>> used_small_heaps() const noexcept;
  [[nodiscard]] bool is_for_a_small_heap(const Request& request) const noexcept;
  Placed allocate_small(const Request& request);
  /// Before the ledger changes, so that its peaks are exact for a thread that is alone.
  void settle_own_small_heap() noexcept;
  void settle_all() noexcept;
  /// Takes back what the small heaps were promised, and throws HardLimit if that is not enough.
  void require_room_under_limit(std::size_t bytes);

  const Settings& settings_;
  LargeHeap large_heap_;
  std::vector<std::unique_ptr<SmallHeap>> small_heaps_;  // a power of two of them
  std::atomic<std::size_t> used_small_heaps_ = 1;
  Seconds next_sweep_{};  // only the releaser uses it
};

}  // namespace tenure::detail
