#pragma once

#include <array>
#include <bitset>
#include <cstddef>

#include "pool/fake_pages.hpp"

namespace tenure::test {

/// The pages of FakePages, one by one, with no totals to keep in step.
struct PageModel {
  using Pages = std::bitset<FakePages::kFrames * detail::kPagesPerFrame.count>;

  static Pages of(detail::Extent extent) {
    const std::size_t count = extent.bytes / detail::kPageBytes;
    const std::size_t first = (extent.address - fake_addresses()) / detail::kPageBytes;
    return ~Pages() >> (Pages().size() - count) << first;
  }

  /// Every aligned unit of this many bytes that has one of these pages.
  static Pages widened(const Pages& pages, std::size_t unit_bytes) {
    const std::size_t unit = unit_bytes / detail::kPageBytes;
    if (unit == 1) return pages;
    Pages wide;
    for (Pages mask = of(pages_at(0, unit)); mask.any(); mask <<= unit) {
      if ((pages & mask).any()) wide |= mask;
    }
    return wide;
  }

  /// The pages that committing the extent adds.
  [[nodiscard]] Pages added_by(detail::Extent extent, bool is_huge) const {
    const Pages huge =
        widened(of(extent), detail::kFrameBytes) & ~widened(resident, detail::kFrameBytes);
    return (widened(of(extent), release_bytes) | (is_huge ? huge : Pages())) & ~resident;
  }

  [[nodiscard]] Pages pinned() const { return resident & widened(busy, detail::kFrameBytes); }
  [[nodiscard]] Pages releasable_holes() const { return pinned() & ~widened(busy, release_bytes); }
  [[nodiscard]] PageCounts counts() const {
    return {resident.count(), busy.count(), pinned().count()};
  }

  /// The highest frame that has memory and is not busy, as FakePages::offer gives it.
  [[nodiscard]] std::array<std::size_t, 2> highest_idle() const {
    for (std::size_t frame = FakePages::kFrames; frame-- > 0;) {
      const Pages pages = of(frames_at(frame));
      if ((resident & pages).any() && (busy & pages).none()) return {frame, 1};
    }
    return {};
  }

  void move(std::size_t source, std::size_t target) {
    const Pages moved = resident & of(frames_at(source));
    resident ^= moved;
    resident |= moved >> source * detail::kPagesPerFrame.count
                             << target * detail::kPagesPerFrame.count;
  }

  std::size_t release_bytes;
  Pages busy;
  Pages resident;
};

}  // namespace tenure::test
