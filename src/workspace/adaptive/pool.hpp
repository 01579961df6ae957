#pragma once

#include <tenure/workspace/stats.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/fork.hpp"
#include "device/region.hpp"
#include "device/stream_order.hpp"
#include "workspace/adaptive/lane.hpp"
#include "workspace/adaptive/placer.hpp"
#include "workspace/adaptive/recent_peak.hpp"
#include "workspace/adaptive/young_bytes.hpp"
#include "workspace/ledger.hpp"
#include "workspace/recording/heap_watch.hpp"
#include "workspace/recording/recorder.hpp"
#include "workspace/settings.hpp"

namespace tenure::detail {

/// The memory of an adaptive workspace. Thread-safe.
///
/// Large blocks decide the footprint, so all threads place them in one set of ranges, and together
/// stay at their common floor. Small blocks are the frequent ones, so they go through lanes.
/// A pool that is abandoned lives on until its last block is freed, and then deletes itself.
class Pool final : public Owner {
 public:
  using Handle = std::shared_ptr<Pool>;

  /// The last handle abandons it.
  static Handle make(std::unique_ptr<Backing> backing, const Settings& settings, std::size_t lanes);

  /// Null if the block would pass the limit. Throws OverBudget.
  void* allocate(std::size_t bytes, std::size_t alignment, std::size_t lane);
  bool take_back(void* block) noexcept override;
  [[nodiscard]] std::size_t size_of(const void* block) noexcept override;
  [[nodiscard]] StreamOrder* stream_order() const noexcept override { return stream_order_.get(); }

  void begin_cycle(bool is_alone) noexcept;
  void end_cycle(Company company) noexcept;
  void trim() noexcept;

  [[nodiscard]] WorkspaceStats stats();
  [[nodiscard]] HeapWatch heap_watch();
  [[nodiscard]] std::vector<std::size_t> block_sizes();

  /// Whether a parent process can see this memory, so that it must not be handed out here.
  [[nodiscard]] bool is_inherited() const noexcept { return is_shared_ && maker_.is_inherited(); }
  [[nodiscard]] const Backing& backing() const noexcept { return *backing_; }
  [[nodiscard]] Lane& lane(std::size_t index) noexcept { return *lanes_[index]; }

  // For lanes.
  std::uintptr_t lend_page(Lane& lane);
  void take_back_page(std::uintptr_t page) noexcept;
  /// Call under the lock that keeps the addresses from being handed out again.
  void note_free(const void* block, std::size_t requested) const noexcept {
    poisoner_.poison(block, requested);
    if (stream_order_ && requested != 0) [[unlikely]]
      stream_order_->end_use(block, requested);
    if (recorder_) [[unlikely]]
      recorder_->freed(block);
  }
  [[nodiscard]] Ledger& ledger() noexcept { return ledger_; }
  [[nodiscard]] std::uint32_t cycle() const noexcept {
    return static_cast<std::uint32_t>(cycles_.load(std::memory_order_relaxed));
  }

  // For the pager, whose blocks count as live whether they are in RAM or not.
  void set_pager(const std::shared_ptr<Pager>& pager) noexcept { pager_ = pager; }
  [[nodiscard]] std::shared_ptr<Pager> pager() const noexcept override { return pager_.lock(); }
  /// From now on `take_back` refuses the block. Nothing if it would already. While
  /// recording, the `position` of the returned note is the block's origin, for `page_in`.
  std::optional<Occupancy::Note> hand_to_pager(void* block) noexcept;
  void page_out(void* block) noexcept;
  /// Throws OverBudget.
  void* page_in(const Occupancy::Note& note);
  /// Frees a block that is paged out.
  void forget(const Occupancy::Note& note) noexcept;
  [[nodiscard]] std::size_t room_bytes() noexcept;
  [[nodiscard]] const Poisoner& poisoner() const noexcept { return poisoner_; }

 private:
  Pool(std::unique_ptr<Backing> backing, const Settings& settings, std::size_t lanes);
  ~Pool() = default;
  void abandon() noexcept;

  std::uintptr_t place_large(std::size_t bytes, std::size_t alignment, bool in_cycle);
  /// `requested` is 0 for a lane's page.
  std::uintptr_t place(std::size_t size, std::size_t alignment, std::size_t requested,
                       bool in_cycle);
  [[nodiscard]] std::size_t floor() const noexcept;
  /// Blames the block for all pages that were taken or moved since the last call.
  void record(const void* block, std::size_t bytes,
              std::optional<Recorder::Origin> origin = {}) noexcept;

  std::unique_ptr<Backing> backing_;
  bool is_shared_;
  bool has_budget_;
  std::size_t paged_alignment_;
  Poisoner poisoner_;
  std::shared_ptr<Recorder> recorder_;
  std::unique_ptr<StreamOrder> stream_order_;
  std::weak_ptr<Pager> pager_;
  ProcessStamp maker_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  std::atomic<std::size_t> cycles_ = 0;
  alignas(64) Ledger ledger_;

  alignas(64) ForkSafeLock lock_{LockRank::Pool};  // guards the rest
  bool is_abandoned_ = false;
  RecentPeak recent_live_;
  YoungBytes young_;
  Placer placer_;
  HeapWatch heap_watch_;
  WorkspaceStats recorded_;  // as of the last recorded block
};

}  // namespace tenure::detail
