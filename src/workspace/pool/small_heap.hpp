#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "base/fork.hpp"
#include "workspace/common/young_bytes.hpp"
#include "workspace/pool/large_heap.hpp"
#include "workspace/pool/parked_blocks.hpp"
#include "workspace/pool/range_allocator.hpp"

namespace tenure::detail {

/// Packs small blocks into frames that it borrows from the large heap. Threads that use different
/// small heaps share no lock and no counter. Thread-safe.
///
/// Pages stay busy after their blocks are freed, so that the next request is quick. Once enough has
/// been freed, a *sweep* tells the large heap which pages have no block left.
class alignas(64) SmallHeap {
 public:
  using Guard = std::unique_lock<ForkSafeLock>;

  SmallHeap(LargeHeap& large_heap, bool keeps_nothing) noexcept;

  /// The small heap that has borrowed the frame at this address, or null.
  [[nodiscard]] static SmallHeap* owner_of(const void* address) noexcept;

  [[nodiscard]] ForkSafeLock& mutex() noexcept { return lock_; }
  /// Takes over a guard on `mutex`. The block must fit a frame.
  Placed allocate(const Request& request, Guard guard);
  FreeResult free(void* block) noexcept;
  [[nodiscard]] std::size_t size_of(const void* block) noexcept;
  /// Returns false unless the new size fits the addresses that the block has.
  bool resize(void* block, std::size_t bytes);

  /// Brings the ledger up to date with this heap.
  void settle() noexcept {
    if (is_unsettled_.load(std::memory_order_relaxed)) settle_now();
  }
  /// The same under `mutex`, and gives up the quota too.
  void surrender_quota() noexcept { large_heap_.settle(batch_, 0, 0); }

  /// Trims if blocks have been freed, but none has been made since the last call.
  void trim_if_unused() noexcept;
  [[nodiscard]] bool awaits_sweep() const noexcept { return awaits_sweep_; }
  /// Gives back every page and frame that has no block.
  void trim() noexcept;
  /// From now on it keeps no empty frame, and sweeps sooner.
  void close() noexcept;

  [[nodiscard]] std::size_t young_bytes() noexcept;
  void append_blocks(std::vector<Extent>& blocks);

  struct BorrowedFrame {
    SmallHeap* heap;
    PageBits busy;   ///< as far as the large heap knows
    PageBits dirty;  ///< of the busy pages, those whose free bytes may not be zero
  };

 private:
  bool borrow_frame(bool is_last_resort, Guard& guard);
  bool make_busy(BorrowedFrame& frame, std::uintptr_t address, std::size_t size,
                 bool is_last_resort);
  /// Returns an empty frame that the caller must pass to `return_frame`, or 0.
  std::uintptr_t give_back(std::uintptr_t address) noexcept;
  void note_free(std::uintptr_t address, std::size_t bytes) noexcept;
  void sweep() noexcept;
  /// Call without the lock, because the last frame of an abandoned pool takes this heap with it.
  FreeResult return_frame(std::uintptr_t address) noexcept;
  std::uintptr_t exchange_spare(std::uintptr_t frame) noexcept;
  void settle_now() noexcept;
  [[nodiscard]] std::size_t batch_bytes() const noexcept;

  LargeHeap& large_heap_;
  const std::size_t step_bytes_;  // in which pages become busy
  ForkSafeLock lock_{LockRank::SmallHeap};
  // These three are written under the lock, and may be read without it.
  std::atomic<bool> is_unsettled_ = false;
  std::atomic<bool> was_used_ = false;
  std::atomic<bool> awaits_sweep_ = false;

  bool is_closed_;
  LedgerBatch batch_;
  YoungBytes young_;
  std::size_t taken_bytes_ = 0;
  std::size_t unswept_bytes_ = 0;   // freed since the last sweep, and not taken again
  std::size_t swept_spans_ = 0;     // the free spans that the last sweep looked at
  std::uintptr_t spare_frame_ = 0;  // the frame that emptied last; it may be in use again
  ParkedBlocks parked_{1};          // they are taken in `ranges_`, with an empty note
  RangeAllocator ranges_;
};

}  // namespace tenure::detail
