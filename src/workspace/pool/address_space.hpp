#pragma once

#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "device/region.hpp"
#include "workspace/pool/cycle_log.hpp"
#include "workspace/pool/page_table.hpp"
#include "workspace/pool/planned_range.hpp"
#include "workspace/pool/policy/plan_backoff.hpp"
#include "workspace/pool/policy/residency_policy.hpp"
#include "workspace/pool/range_allocator.hpp"
#include "workspace/pool/survivor_run.hpp"

namespace tenure::detail {

/// Who else is in the workspace when a thread's cycle ends.
enum class CycleOverlap {
  None,
  Others,
  /// A thread that entered earlier. This cycle is then part of that one, and does not age the
  /// recent peaks: a loader's short cycles must not make the workspace forget what a step needs.
  LongerCycle,
};

/// Gives large blocks their addresses, in whole pages: by a plan while the loop follows one, and by
/// best fit otherwise. Calls take `floor`, the recent peak of live bytes. Not thread-safe.
///
/// To the range allocator a plan's range is one block, which keeps everything else out. At the
/// first miss it is split into the blocks that are live there, and best fit carries on in it.
class AddressSpace {
 public:
  /// New regions go to `table`, and `policy` is told about plans.
  AddressSpace(Backing& backing, PageTable& table, ResidencyPolicy& policy) noexcept
      : backing_(backing), table_(table), policy_(policy) {}

  /// Logs a request of the loop, and sets the note's index. Returns the address that a plan has for
  /// it, or 0 if `take` must place it.
  std::uintptr_t take_planned(std::size_t size, std::size_t alignment, BlockNote& note);
  /// Gives back such an address for which there was no memory, and ends the plan.
  void cancel_planned(std::uintptr_t address);

  std::uintptr_t take(std::size_t size, std::size_t alignment, const BlockNote& note);
  /// For a block that is growing: an address that is `phase` past a multiple of the alignment, with
  /// room to double if addresses are to spare.
  std::uintptr_t take_to_grow(std::size_t size, std::size_t alignment, std::size_t phase,
                              const BlockNote& note);
  /// Gives a live block room for `size` bytes where it is, or returns false. No plan can follow
  /// that, so the block no longer counts as part of the loop.
  bool resize(std::uintptr_t address, std::size_t size);

  /// Has the log take the block that starts there, if any, for one that is never freed.
  void leave_out_of_plans(std::uintptr_t address) noexcept;

  /// Nothing if no block starts at `address`.
  std::optional<BlockNote> give_back(std::uintptr_t address, std::uint32_t cycle) noexcept;
  /// Null if no block starts at `address`. Valid until the next change.
  [[nodiscard]] BlockNote* note_of(std::uintptr_t address) noexcept;

  /// Returns whether the last cycle of `log` should be planned now, and passed to `adopt`.
  [[nodiscard]] bool begin_cycle(bool is_alone, std::size_t floor) noexcept;
  [[nodiscard]] const CycleLog& log() const noexcept { return log_; }
  /// Follows the plan from this cycle's first request on, unless that would not save memory.
  void adopt(std::unique_ptr<PlannedRange> plan, std::uint32_t cycle, std::size_t floor);
  void end_cycle(CycleOverlap overlap, std::size_t floor) noexcept;
  [[nodiscard]] const PlanStats& plan_stats() const noexcept { return plan_stats_; }

  /// Gives back spare bookkeeping and, under `ulimit -v`, the free addresses without memory.
  void trim() noexcept;

  /// Calls `visit(address, note)`.
  template <class Visit>
  void for_each_block(Visit visit) const {
    ranges_.for_each_block(
        [&](std::uintptr_t address, auto, const BlockNote& note) { visit(address, note); });
    if (!plan_) return;
    plan_->for_each_taken(
        [&](const PlannedRange::Slot& slot) { visit(plan_address_ + slot.offset, slot.note); });
  }

 private:
  std::uintptr_t take_best_fit(std::size_t size, std::size_t alignment, const BlockNote& note,
                               std::size_t phase = 0);
  [[nodiscard]] bool is_planned(std::uintptr_t address) const noexcept {
    return plan_ && address - plan_address_ < plan_->height();
  }
  void add_range_for(std::size_t size);
  void unmap_cold_frames() noexcept;
  void count_unlogged(std::size_t added, std::size_t removed) noexcept;
  [[nodiscard]] std::size_t bytes_outside(const PlannedRange& plan, std::uint32_t cycle) const;
  /// Whether the last span describes the plan. That of its first cycle includes the places that its
  /// survivors came from.
  [[nodiscard]] bool has_plan_settled() const noexcept { return table_.cycle() - plan_cycle_ >= 2; }
  /// The frames that the last cycle used beyond its floor.
  [[nodiscard]] std::ptrdiff_t excess(std::size_t floor) const noexcept;
  void drop_plan();
  void watch_moves() noexcept;
  std::size_t newly_moved_bytes() noexcept;

  Backing& backing_;
  PageTable& table_;
  ResidencyPolicy& policy_;
  RangeAllocator ranges_;

  SurvivorRun survivors_{ranges_};
  bool keeps_survivors_together_ = false;

  CycleLog log_;
  // The addresses of the small heaps' frames, and of blocks that were made between cycles.
  std::size_t unlogged_bytes_ = 0;
  std::size_t unlogged_peak_ = 0;
  std::size_t last_unlogged_peak_ = 0;

  std::size_t cycles_ = 0;
  std::size_t moved_before_cycle_ = 0;
  PlanBackoff backoff_;
  std::unique_ptr<PlannedRange> plan_;
  std::uintptr_t plan_address_ = 0;
  std::uint32_t plan_cycle_ = 0;
  std::ptrdiff_t excess_before_plan_ = 0;
  PlanStats plan_stats_;
};

}  // namespace tenure::detail
