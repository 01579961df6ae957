#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/align.hpp"
#include "device/extent.hpp"
#include "device/mapped_allocator.hpp"
#include "device/poison.hpp"
#include "device/region.hpp"
#include "workspace/common/owner.hpp"
#include "workspace/pool/bit_set.hpp"
#include "workspace/pool/holdings.hpp"
#include "workspace/pool/page_bits.hpp"
#include "workspace/pool/policy/huge_page_policy.hpp"

namespace tenure::detail {

/// The bytes that have come, gone or moved since a pool was made.
struct PageTraffic {
  std::size_t committed = 0;
  std::size_t released = 0;
  std::size_t moved = 0;
};

enum class PageSize {
  Small,
  Huge,
  /// Huge before there is evidence for this frame. The bet is open until the frame is next idle.
  HugeOnBet,
};

/// Records which pages of a pool's regions are busy and which are resident, and carries out
/// changes to that. It decides nothing. Not thread-safe.
class PageTable {
 public:
  struct Frame {
    PageBits busy;
    PageBits resident;
    Pages busy_pages;
    Pages resident_pages;
    std::uint32_t last_busy_cycle = 0;  ///< 0 if it has never been idle after being busy
    FrameReuse reuse;
    /// When a block was last placed here as `Fill::Warm`. A sparse block clears it on the frames
    /// that it does not borrow.
    std::optional<Seconds> last_placed;
    PageSize page_size = PageSize::Small;
    bool may_release = true;   ///< false if that has been tried since its pages last changed
    bool is_unmapped = false;  ///< another region may have its address
  };

  /// What marking pages as busy found.
  struct Shortfall {
    std::size_t cold_bytes = 0;
    /// The same, if each frame that has no memory at all had to get a whole one.
    std::size_t cold_bytes_in_frames = 0;
  };

  /// Frames that come into use are registered to `owner`, and poisoned.
  PageTable(Owner& owner, Poisoner poisoner, const MemoryTraits& memory) noexcept;
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable();

  void add_region(std::unique_ptr<Region> region);
  /// Makes the records for an extent, which every other call needs.
  void prepare(Extent extent);
  /// As much of an extent as has records.
  [[nodiscard]] Extent prepared_part(Extent extent) noexcept;

  /// Calls `visit(frame, its address, its pages in the extent)`, from the highest frame down.
  template <class Visit>
  void for_each_frame(Extent extent, Visit visit) {
    if (extent.bytes == 0) return;
    Segment& segment = segment_of(extent.address);
    for (std::size_t index = segment.index_of(extent.end() - 1) + 1;
         index-- > segment.index_of(extent.address);) {
      const std::uintptr_t start = segment.base + index * kFrameBytes;
      const std::uintptr_t first = std::max(start, extent.address);
      const std::uintptr_t end = std::min(start + kFrameBytes, extent.end());
      visit(segment.frames[index], start, PageRange::under(first, end - first));
    }
  }

  [[nodiscard]] Frame& frame_at(std::uintptr_t address) noexcept {
    Segment& segment = segment_of(address);
    return segment.frames[segment.index_of(address)];
  }

  /// Cold pages among them must then be committed or moved in, or else marked as idle again.
  Shortfall mark_busy(Extent extent) noexcept;
  void mark_idle(Extent extent) noexcept;
  [[nodiscard]] std::size_t cold_bytes(Extent extent) noexcept;

  /// Makes all the pages resident, or throws. Frames that had no memory get pages of this size.
  void commit(Extent extent, PageSize page_size);
  /// Has the first touch of whole, resident frames bring huge pages, if the region can.
  void advise_huge(Extent frames) noexcept;
  /// Gives the memory of a frame without busy pages to one without memory, if the region can. More
  /// `bytes` are for a chunk of the driver's.
  bool move(std::uintptr_t source, std::uintptr_t target, std::size_t bytes = kFrameBytes);
  /// Releases whole frames, none of which is in use. What the system refuses stays resident.
  void release_frames(Extent frames) noexcept;
  /// Releases holes from the highest frame down, until at least `wanted_bytes` have gone.
  void release_holes(std::size_t wanted_bytes) noexcept;
  /// Releases the idle frames of a range that are frozen. Using one would read dead bytes back.
  void release_frozen(Extent vacated) noexcept;
  /// Has earlier refusals be tried again, and ends the charge for frames that were moved away.
  void tidy() noexcept;

  /// The highest idle frame of the newest region that has one, and as many idle ones just below it
  /// as keep the whole within `most_bytes`. Those that overlap `spared` come last.
  [[nodiscard]] std::optional<Extent> highest_idle(std::size_t most_bytes) noexcept;
  void spare(Extent spared) noexcept { spared_ = spared; }
  [[nodiscard]] Extent spared() const noexcept { return spared_; }
  /// Whether whole frames could all be released.
  [[nodiscard]] bool is_idle(Extent frames) noexcept;
  /// Whether there are idle pages that the system has not refused.
  [[nodiscard]] bool can_release() const noexcept { return releasable_frames_ != 0; }
  [[nodiscard]] double touched_share(Extent extent) noexcept;

  /// The longest run of frames without memory that includes this one, and whose size is a power of
  /// two up to `most_bytes`, to which it is aligned within its region. It makes their records.
  [[nodiscard]] Extent cold_run_around(std::uintptr_t frame, std::size_t most_bytes);
  /// The whole frames of a free stretch that hold no memory: the first run of them, or none.
  [[nodiscard]] std::span<std::byte> first_cold_run(std::uintptr_t address,
                                                    std::size_t bytes) noexcept;
  /// Gives up the addresses of such a run for good.
  void unmap(std::span<std::byte> cold_run);

  void end_cycle() noexcept;
  [[nodiscard]] std::uint32_t cycle() const noexcept { return cycle_; }
  /// The bytes of the frames that were busy at one time or another in the last cycle, or in this.
  [[nodiscard]] std::size_t last_span() const noexcept { return last_span_ * kFrameBytes; }
  [[nodiscard]] std::size_t span() const noexcept { return span_ * kFrameBytes; }

  [[nodiscard]] const Holdings& holdings() const noexcept { return holdings_; }
  [[nodiscard]] const PageTraffic& traffic() const noexcept { return traffic_; }
  [[nodiscard]] std::size_t huge_frames() const noexcept { return huge_frames_; }
  [[nodiscard]] std::size_t open_bets() const noexcept { return open_bets_; }
  /// The addresses that it holds.
  [[nodiscard]] std::size_t reserved_bytes() const noexcept;
  /// Whether every count agrees with the pages' bits. It is slow, and meant for assertions.
  [[nodiscard]] bool is_consistent() const noexcept;

 private:
  /// A region, with a record of each frame up to the highest that was ever used.
  struct Segment {
    std::unique_ptr<Region> region;
    std::uintptr_t base = 0;
    std::uintptr_t end = 0;  // short of the region's once its unused end has been unmapped
    MappedVector<Frame> frames;
    BitSet idle;        // frames that could be released whole
    BitSet with_holes;  // frames of which some pages could be
    std::size_t unmapped_frames = 0;

    [[nodiscard]] std::size_t index_of(std::uintptr_t address) const noexcept {
      return (address - base) / kFrameBytes;
    }
  };

  [[nodiscard]] Segment& segment_of(std::uintptr_t address) noexcept;
  /// Every change to a frame goes through this, which keeps the totals and the sets right.
  template <class Change>
  void change(Segment& segment, std::size_t index, Change change_frame) noexcept;
  void count(const Frame& frame, std::size_t sign) noexcept;
  [[nodiscard]] bool has_holes(const Frame& frame) const noexcept;
  [[nodiscard]] PageRange in_release_units(PageRange pages) const noexcept;
  [[nodiscard]] Pages cold_pages(const Frame& frame, PageRange pages) const noexcept;
  void note_traffic(std::size_t committed, std::size_t released) noexcept;
  std::optional<Extent> highest_idle(std::size_t most_bytes, Extent spared) noexcept;
  void release_holes_of(Segment& segment, std::size_t index) noexcept;
  void disown(const Segment& segment, std::size_t index) noexcept;

  Owner& owner_;
  Poisoner poisoner_;
  MemoryTraits memory_;
  Pages release_pages_;
  std::vector<Segment> segments_;
  Extent spared_;

  Holdings holdings_;
  PageTraffic traffic_;
  std::size_t busy_frames_ = 0;
  std::size_t releasable_frames_ = 0;
  std::size_t huge_frames_ = 0;
  std::size_t open_bets_ = 0;

  std::uint32_t cycle_ = 1;
  std::size_t span_ = 0;  // in frames, as is the next
  std::size_t last_span_ = 0;
};

}  // namespace tenure::detail
