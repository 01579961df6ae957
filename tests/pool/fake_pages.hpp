#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "pool/fake_region.hpp"
#include "workspace/pool/page_table.hpp"

namespace tenure::test {

/// Pages, counted from the first fake address.
inline detail::Extent pages_at(std::size_t first, std::size_t count) {
  return {fake_addresses() + first * detail::kPageBytes, count * detail::kPageBytes};
}

inline detail::Extent frames_at(std::size_t first, std::size_t count = 1) {
  return pages_at(first * detail::kPagesPerFrame.count, count * detail::kPagesPerFrame.count);
}

/// Resident, busy and pinned pages.
using PageCounts = std::array<std::size_t, 3>;

/// A page table over a fake region of eight frames.
struct FakePages {
  static constexpr std::size_t kFrames = 8;
  static constexpr detail::MemoryTraits kRam{.is_private_ram = true,
                                             .release_bytes = detail::kPageBytes};

  explicit FakePages(const detail::MemoryTraits& memory = kRam)
      : table(detail::scoped_owner(), detail::Poisoner(Context()), memory) {
    add_region(frames_at(0, kFrames));
  }

  void add_region(detail::Extent extent) {
    table.add_region(std::make_unique<FakeRegion>(system, extent.address, extent.bytes));
  }

  // These two set the scene, so they forget the calls until now.

  void make_busy(detail::Extent extent, detail::PageSize size = detail::PageSize::Small) {
    table.prepare(extent);
    table.mark_busy(extent);
    table.commit(extent, size);
    system.calls.clear();
  }
  void make_idle(detail::Extent extent, detail::PageSize size = detail::PageSize::Small) {
    make_busy(extent, size);
    table.mark_idle(extent);
  }

  [[nodiscard]] PageCounts counts() const {
    const detail::Holdings& now = table.holdings();
    return {now.resident / detail::kPageBytes, now.busy / detail::kPageBytes,
            now.pinned / detail::kPageBytes};
  }

  /// What `highest_idle` offers: the first frame and how many, or zeros.
  [[nodiscard]] std::array<std::size_t, 2> offer(std::size_t most_frames) {
    const auto idle =
        table.highest_idle(most_frames * detail::kFrameBytes).value_or(frames_at(0, 0));
    return {(idle.address - fake_addresses()) / detail::kFrameBytes,
            idle.bytes / detail::kFrameBytes};
  }

  FakeSystem system;
  detail::PageTable table;
};

}  // namespace tenure::test
