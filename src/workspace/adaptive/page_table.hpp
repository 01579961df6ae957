#pragma once

#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <vector>

#include "device/poison.hpp"
#include "device/region.hpp"
#include "workspace/adaptive/bit_set.hpp"
#include "workspace/adaptive/recent_peak.hpp"
#include "workspace/owner.hpp"

namespace tenure::detail {

/// A block would take the busy pages past the budget. The pager catches it and makes room.
struct OverBudget : std::bad_alloc {
  explicit OverBudget(std::size_t needed) noexcept : needed_bytes(needed) {}
  std::size_t needed_bytes;
};

/// Makes pages follow live bytes, so that fragmentation costs addresses and not memory.
///
/// A page is *busy* while a block touches it, *idle* if it is resident but not busy, and *cold*
/// otherwise. Calls take `floor`, the recent peak of live bytes, which sets the allowance of
/// resident pages. Where pages are dear, it keeps them until `release_idle`, and so has to be
/// tighter about taking them unless the loop varies. Not thread-safe.
class PageTable {
 public:
  /// Pages that come into use are registered to `owner`, and poisoned. A budget of 0 is none.
  PageTable(Owner& owner, Poisoner poisoner, std::size_t budget_bytes, bool are_pages_dear) noexcept
      : owner_(owner),
        poisoner_(poisoner),
        are_pages_dear_(are_pages_dear),
        budget_(budget_bytes != 0 ? budget_bytes / kPageBytes : SIZE_MAX) {}
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable();

  void add_region(std::unique_ptr<Region> region);

  /// The whole pages of a free stretch that hold no memory: the first run of them, or none.
  [[nodiscard]] std::span<std::byte> first_cold_run(std::uintptr_t address,
                                                    std::size_t bytes) noexcept;
  /// Gives up the addresses of such a run for good.
  void unmap(std::span<std::byte> cold_run);

  /// Puts memory under a new block: idle pages moved there once the allowance is spent, and fresh
  /// ones otherwise. If it throws, as it does OverBudget, the block is not counted.
  void occupy(std::uintptr_t address, std::size_t bytes, std::size_t floor);
  void vacate(std::uintptr_t address, std::size_t bytes) noexcept;

  /// Until `forget_plan`, the loop lives mostly in this range, so the allowance is tighter and its
  /// pages are the last to be taken.
  void follow_plan(std::uintptr_t address, std::size_t bytes) noexcept;
  /// Whether `span` describes the plan. That of its first cycle includes the places that its
  /// survivors came from.
  [[nodiscard]] bool has_plan_settled() const noexcept {
    return cycle_ - planned_.first_cycle >= 2;
  }
  /// The most pages that a loop may keep in order to make no system call: 1.05 times the floor,
  /// plus 6 MiB.
  static std::size_t most_for_a_plan(std::size_t floor) noexcept {
    return (floor + floor / 20) / kPageBytes + 3;
  }
  void forget_plan() noexcept { planned_ = {}; }

  void end_cycle() noexcept;
  void note_that_loop_varies() noexcept { loop_varies_ = true; }
  /// How many pages the last cycle used at one time or another.
  [[nodiscard]] std::size_t span() const noexcept { return last_span_; }
  /// Whether that is more than it would use with a plan.
  [[nodiscard]] bool is_sprawling(std::size_t floor) const noexcept;
  /// Whether partly used pages took the last cycle well past what its floor allows.
  [[nodiscard]] bool is_fragmented(std::size_t floor) const noexcept;
  /// Releases the idle pages above the allowance.
  void shrink(std::size_t floor) noexcept {
    if (!are_pages_dear_) release_down_to(allowance(floor));
  }
  void release_idle() noexcept {
    release_down_to(0);
    highest_floor_ = 0;
  }

  /// How much of the budget is not busy.
  [[nodiscard]] std::size_t room_bytes() const noexcept {
    return (budget_ - (resident_ - idle_)) * kPageBytes;
  }
  /// The addresses that it holds.
  [[nodiscard]] std::size_t reserved_bytes() const noexcept;
  /// Fills in the resident bytes, the capacity and the page counters.
  void report(WorkspaceStats& stats) const noexcept;

 private:
  static constexpr std::uint32_t kNeverBusy = 0;

  struct Page {
    std::uint32_t blocks = 0;
    std::uint32_t last_busy_cycle = kNeverBusy;
    bool is_resident = false;
    bool is_unmapped = false;  // another region may have its address
  };

  /// A region, with a record of each page up to the highest that was ever used.
  struct Segment {
    std::unique_ptr<Region> region;
    std::vector<Page> pages;
    BitSet idle;
    std::size_t unmapped_pages = 0;
  };

  struct PageRun {
    Segment& segment;
    std::size_t first;
    std::size_t end;
  };

  /// Pages are numbered from address 0.
  struct Planned {
    std::size_t first_page = 0;
    std::size_t end_page = 0;
    std::uint32_t first_cycle = 0;
  };

  [[nodiscard]] std::size_t allowance(std::size_t floor) const noexcept;
  [[nodiscard]] std::size_t dear_allowance(std::size_t floor) const noexcept;
  PageRun pages_under(std::uintptr_t address, std::size_t bytes) noexcept;
  PageRun highest_idle(std::size_t most) noexcept;
  std::optional<PageRun> highest_idle(std::size_t most, const Planned& spared) noexcept;
  void disown(const Segment& segment, std::size_t page) noexcept;
  void extend(Segment& segment, std::size_t pages);
  void warm(const PageRun& run, std::size_t allowed);
  void release(const PageRun& run) noexcept;
  void release_down_to(std::size_t pages) noexcept;
  void mark_idle(Segment& segment, std::size_t page, bool is_idle) noexcept;
  void mark_cold(Segment& segment, std::size_t idle_page) noexcept;

  Owner& owner_;
  Poisoner poisoner_;
  bool are_pages_dear_;
  std::size_t budget_;
  std::vector<Segment> segments_;

  std::size_t resident_ = 0;
  std::size_t idle_ = 0;
  std::size_t cycle_peak_busy_ = 0;
  RecentPeak recent_busy_;
  std::size_t highest_floor_ = 0;  // since `release_idle`
  bool loop_varies_ = false;

  std::uint32_t cycle_ = 1;
  std::size_t span_ = 0;
  std::size_t last_span_ = 0;
  Planned planned_;

  std::size_t moved_ = 0;
  std::size_t committed_ = 0;
  std::size_t released_ = 0;
};

}  // namespace tenure::detail
