#pragma once

#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "device/region.hpp"
#include "workspace/adaptive/cycle_log.hpp"
#include "workspace/adaptive/occupancy.hpp"
#include "workspace/adaptive/page_table.hpp"
#include "workspace/adaptive/patience.hpp"
#include "workspace/adaptive/planned_range.hpp"
#include "workspace/adaptive/survivor_run.hpp"
#include "workspace/ledger.hpp"

namespace tenure::detail {

/// Who stays in the workspace when a cycle ends.
enum class Company {
  None,
  Others,
  /// A thread that entered earlier. This cycle is then part of that one, and does not age the
  /// recent peaks: a loader's short cycles must not make the workspace forget what a step needs.
  LongerCycle,
};

/// Gives large blocks their addresses and pages: by a plan while the loop follows one, and by best
/// fit otherwise. Calls take `floor`, the recent peak of live bytes. Not thread-safe.
///
/// To the occupancy map a plan's range is one block, which keeps everything else out. At the first
/// miss it is split into the blocks that are live there, and best fit carries on in its warm pages.
class Placer {
 public:
  /// Pages that come into use are registered to `owner`, and poisoned.
  Placer(Backing& backing, Owner& owner, Poisoner poisoner, std::size_t budget_bytes) noexcept
      : backing_(backing), pages_(owner, poisoner, budget_bytes, backing.are_pages_dear()) {}

  /// `in_cycle` says whether the request is part of the loop, and so is recorded.
  std::uintptr_t take(std::size_t size, std::size_t alignment, Occupancy::Note note, bool in_cycle,
                      std::size_t floor);

  /// Nothing if no block starts at `address`.
  std::optional<Occupancy::Note> give_back(std::uintptr_t address, std::uint32_t cycle) noexcept;

  /// Returns whether the last cycle of `log` should be planned now, and passed to `adopt`.
  [[nodiscard]] bool begin_cycle(bool is_alone, std::size_t floor) noexcept;
  [[nodiscard]] const CycleLog& log() const noexcept { return log_; }
  /// Follows the plan from this cycle's first request on, unless that would not save memory.
  void adopt(std::unique_ptr<PlannedRange> plan, std::uint32_t cycle, std::size_t floor);
  void end_cycle(Company company, std::size_t floor) noexcept;

  /// Gives back the idle pages and, under `ulimit -v`, the free addresses.
  void trim() noexcept;
  [[nodiscard]] bool is_empty() const noexcept { return live_blocks_ == 0; }
  [[nodiscard]] std::size_t room_bytes() const noexcept { return pages_.room_bytes(); }
  /// Null if no block starts at `address`.
  [[nodiscard]] Occupancy::Note* note_of(std::uintptr_t address) noexcept;
  /// Fills in the figures on pages and plans.
  void report(WorkspaceStats& stats) const noexcept;

  template <class Visit>
  void for_each_block(Visit visit) const {
    occupancy_.for_each_block([&](auto, auto, const Occupancy::Note& note) { visit(note); });
    if (plan_) plan_->for_each_taken([&](const PlannedRange::Slot& slot) { visit(slot.note); });
  }

 private:
  std::uintptr_t take_planned(const CycleLog::Request& request, const Occupancy::Note& note,
                              std::size_t floor);
  std::uintptr_t take_addresses(std::size_t size, std::size_t alignment,
                                const Occupancy::Note& note);
  [[nodiscard]] bool is_planned(std::uintptr_t address) const noexcept {
    return plan_ && address - plan_address_ < plan_->height();
  }
  void add_range_for(std::size_t size);
  void unmap_cold_pages() noexcept;
  [[nodiscard]] std::size_t pages_outside(const PlannedRange& plan, std::uint32_t cycle) const;
  /// The pages that the last cycle used beyond its floor.
  [[nodiscard]] std::ptrdiff_t excess(std::size_t floor) const noexcept;
  void drop_plan();

  Backing& backing_;
  PageTable pages_;
  Occupancy occupancy_;
  std::size_t live_blocks_ = 0;

  SurvivorRun survivors_{occupancy_};
  bool keeps_survivors_together_ = false;

  CycleLog log_;
  Ledger unrecorded_;                // lanes' pages, and blocks that were made between cycles
  std::size_t unrecorded_peak_ = 0;  // in the last cycle
  std::size_t cycles_ = 0;
  Patience patience_;
  std::unique_ptr<PlannedRange> plan_;
  std::uintptr_t plan_address_ = 0;
  std::ptrdiff_t excess_before_plan_ = 0;
  PlanStats plan_stats_;
};

}  // namespace tenure::detail
