#pragma once

#include <tenure/workspace/configuration.hpp>
#include <tenure/workspace/driver_usage.hpp>
#include <tenure/workspace/stats.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/fork.hpp"
#include "workspace/common/block_source.hpp"
#include "workspace/common/ledger.hpp"
#include "workspace/common/young_bytes.hpp"
#include "workspace/pool/address_space.hpp"
#include "workspace/pool/page_supply.hpp"
#include "workspace/pool/parked_blocks.hpp"
#include "workspace/recording/heap_watch.hpp"

namespace tenure::detail {

/// A block, or why there is none: the limit if it says so, and otherwise the budget.
struct Placed {
  void* block = nullptr;
  bool is_over_limit = false;
};

/// The part of a pool that all threads share: its addresses, its pages and its ledger, behind one
/// lock. It serves large blocks, and lends frames to the small heaps. Thread-safe.
///
/// A parked block keeps its addresses, with an empty note, and its pages stay busy. Whatever needs
/// other addresses or pages first frees all such blocks, so they never add to the footprint.
///
/// Any call that frees may ask for the releaser, so its caller must then `wake_if_asked`.
class LargeHeap {
 public:
  /// Its frames are registered to `owner`.
  LargeHeap(std::unique_ptr<Backing> backing, const WorkspaceConfiguration& configuration,
            Owner& owner);

  Placed allocate(const Request& request);
  FreeResult free(void* block) noexcept;
  /// The block must be live.
  Placed resize(void* block, std::size_t bytes, Resizing resizing);
  /// Its size is 0 if no live block starts there.
  [[nodiscard]] BlockNote note_of(const void* block) noexcept;
  /// The extent starts in one of its frames, and may have any length.
  void advise_huge(Extent extent) noexcept;

  // For the driver's memory.

  /// Keeps later plans from giving a place to this live block's request.
  void leave_out_of_plans(const void* block) noexcept;
  /// While that is set, it moves pages only if the device is full.
  void keep_pages_in_place(bool keeps) noexcept;
  void add_driver_usage(DriverUsage& sum) noexcept;

  // As in BlockSource.
  void evict(void* block) noexcept;
  void* restore(const BlockNote& note, bool is_last_resort);
  void forget(const BlockNote& note) noexcept;

  // For the small heaps, which decide which pages of a lent frame are busy.

  /// A frame whose first `busy_bytes` are busy, or 0 if those do not fit the budget.
  std::uintptr_t lend_frame(std::size_t busy_bytes, bool is_last_resort, DirtyExtents& dirty);
  /// Returns false if they do not fit the budget. Only for RAM, in which it never waits.
  bool occupy_lent(Extent extent, bool is_last_resort, DirtyExtents& dirty);
  void vacate_lent(Extent extent) noexcept;
  FreeResult take_back_frame(std::uintptr_t frame, const PageBits& busy) noexcept;
  /// Settles the batch, and gives it a quota of `needed` bytes, plus `spare` if the limit is far
  /// off. Returns false, and gives none, if the limit has no room.
  bool settle(LedgerBatch& batch, std::size_t needed, std::size_t spare) noexcept;
  /// Has the releaser come by, although the idle pages that this heap knows of are few.
  void ask_for_poll() noexcept;

  /// Blocks up to this size should go to a small heap too. Among the driver's large chunks, each
  /// one that is kept would otherwise hold a whole chunk.
  [[nodiscard]] std::size_t most_to_pack() const noexcept {
    return most_to_pack_.load(std::memory_order_relaxed);
  }
  /// Whether threads keep meeting at the lock, so that they had better use their small heaps more.
  [[nodiscard]] bool is_contended() const noexcept {
    return is_contended_.load(std::memory_order_relaxed);
  }
  void forget_contention() noexcept { is_contended_.store(false, std::memory_order_relaxed); }

  void begin_cycle(bool is_alone) noexcept;
  void end_cycle(CycleOverlap overlap) noexcept;
  /// `is_wanted` says that a small heap has a reason to be polled again.
  std::optional<Seconds> poll(const Observation& seen, bool is_wanted) noexcept;
  [[nodiscard]] bool uses_clock() noexcept;
  void trim() noexcept;
  /// From now on it keeps no idle page.
  void close() noexcept;
  /// From now on its last free says so. Returns whether that has happened already.
  [[nodiscard]] bool abandon() noexcept;

  /// `young_bytes` are those of the small heaps.
  [[nodiscard]] WorkspaceStats stats(std::size_t young_bytes) noexcept;
  [[nodiscard]] PageTraffic traffic() noexcept;
  [[nodiscard]] std::size_t live_bytes() noexcept;
  [[nodiscard]] std::size_t cycle_peak() noexcept;
  [[nodiscard]] bool has_room_under_limit(std::size_t bytes) noexcept;
  [[nodiscard]] std::size_t budget_spent(bool is_last_resort) noexcept;
  [[nodiscard]] HeapWatch heap_watch() noexcept;
  void restart_heap_watch() noexcept;
  /// Calls `start(blocks)` under the lock, for the paging layer to attach them. It does not while
  /// a block is being copied.
  void start_frames(const std::function<void(std::span<const Extent>)>& start);
  void append_blocks(std::vector<Extent>& blocks);

  [[nodiscard]] std::uint32_t cycle() const noexcept {
    return static_cast<std::uint32_t>(cycles_.load(std::memory_order_relaxed));
  }
  [[nodiscard]] const Backing& backing() const noexcept { return *backing_; }
  [[nodiscard]] const MemoryTraits& memory() const noexcept { return memory_; }
  [[nodiscard]] const Poisoner& poisoner() const noexcept { return poisoner_; }

 private:
  using Guard = std::unique_lock<ForkSafeLock>;

  /// Enough for their frames to have earned huge pages, which they cannot while they are parked.
  static constexpr std::size_t kRepeatsToPark = 256;

  Guard lock_and_count_contention() noexcept;
  Placed allocate_anew(const Request& request, Guard& guard);
  void enter_block(const BlockNote& note) noexcept;
  /// 0 if none fits.
  std::uintptr_t take_parked(const Request& request) noexcept;
  [[nodiscard]] bool may_park(const BlockNote& note) const noexcept;
  void free_parked() noexcept;
  /// The same, and requests take the long way for a while, on which the policy sees them.
  void stop_parking() noexcept;
  /// 0 if it does not fit the budget.
  std::uintptr_t place(const Request& request, BlockNote note, Fill fill, DirtyExtents* dirty,
                       Guard& guard);
  bool occupy(const PageSupply::Order& order, Guard& guard);
  bool occupy_for_block(std::uintptr_t block, const PageSupply::Order& order, Guard& guard);
  bool occupy_added(Extent block, Extent added, Guard& guard);
  void displace(std::uintptr_t address, const BlockNote& note) noexcept;
  void vacate(Extent pages) noexcept;
  bool ends_brief_life(std::uintptr_t address) noexcept;
  void learn_density(std::uintptr_t address, const BlockNote& note,
                     bool was_brief = false) noexcept;
  [[nodiscard]] double touched_share(std::uintptr_t address, const BlockNote& note) noexcept;
  void* relocate(std::uintptr_t address, BlockNote note, std::size_t bytes, Guard& guard);
  void copy_moved_frames_back(Extent moved, std::uintptr_t origin);
  void change_size(BlockNote& note, std::size_t bytes) noexcept;
  void follow_free(Guard& guard) noexcept;
  FreeResult finish_free(Guard& guard) noexcept;
  void wait_for_device(Guard& guard) noexcept;
  void observe(std::size_t soon_touched_bytes = 0) noexcept;

  std::unique_ptr<Backing> backing_;
  const MemoryTraits memory_;
  const Poisoner poisoner_;
  const std::size_t alignment_;
  std::atomic<std::size_t> cycles_ = 0;
  std::atomic<bool> is_contended_ = false;
  std::atomic<std::size_t> most_to_pack_ = 0;
  std::atomic<bool> keeps_pages_in_place_ = false;  // as the policy was last told

  alignas(64) ForkSafeLock lock_{LockRank::LargeHeap};  // guards the rest
  Ledger ledger_;
  YoungBytes young_;
  ParkedBlocks parked_{kRepeatsToPark};
  ResidencyPolicy policy_;
  PageTable table_;
  PageSupply supply_{table_, policy_, memory_};
  AddressSpace addresses_{*backing_, table_, policy_};
  HeapWatch heap_watch_;
  std::size_t holders_ = 0;  // blocks in RAM, and lent frames
  std::size_t holders_at_last_trim_ = 0;
  std::size_t unobserved_bytes_ = 0;  // taken from the system since the kernel was last asked
  std::size_t contention_ = 0;
  std::size_t relocations_ = 0;  // that have let go of the lock
  bool is_abandoned_ = false;
};

}  // namespace tenure::detail
