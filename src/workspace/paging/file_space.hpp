#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/align.hpp"
#include "disk/disk_file.hpp"
#include "workspace/pool/page_table.hpp"
#include "workspace/pool/range_allocator.hpp"

namespace tenure::detail {

/// Which offsets of a page file are taken, and whether the free ones still hold disk space.
/// Not thread-safe.
class FileSpace {
 public:
  FileSpace() { ranges_.add_range(kDiskBlockBytes, kMaxBytes / 16); }

  /// An offset, or 0 if the file is full.
  std::size_t take(std::size_t bytes) {
    const std::size_t offset = ranges_.take(bytes, 1, {});
    if (offset == 0) return 0;
    taken_bytes_ += bytes;
    end_ = std::max(end_, offset + bytes);
    return offset;
  }

  void give_back(std::size_t offset) noexcept {
    const std::size_t bytes = ranges_.give_back(offset)->size;
    taken_bytes_ -= bytes;
    stale_bytes_ += bytes;
  }

  [[nodiscard]] std::size_t taken_bytes() const noexcept { return taken_bytes_; }
  /// What has been given back since the last `reserve_free_extents`.
  [[nodiscard]] std::size_t stale_bytes() const noexcept { return stale_bytes_; }

  /// Sets aside all free extents that have ever been used, so that their disk space can be
  /// discarded while others write. Each must then go to `end_reservation`.
  std::vector<Extent> reserve_free_extents() {
    std::vector<Extent> extents;
    ranges_.for_each_large_free_span([&](std::size_t offset, std::size_t bytes) {
      if (offset < end_) extents.push_back({offset, bytes});
    });
    ranges_.reserve_for(extents.size());
    // Best fit takes a span of exactly the size that is asked for, and the longest comes last.
    std::sort(extents.begin(), extents.end(),
              [](Extent one, Extent other) { return one.bytes < other.bytes; });
    for (Extent& extent : extents) {
      extent.bytes = std::min(extent.bytes, end_ - extent.address);
      extent.address = ranges_.take(extent.bytes, 1, {});
    }
    stale_bytes_ = 0;
    return extents;
  }

  void end_reservation(Extent extent) noexcept { ranges_.give_back(extent.address); }

 private:
  RangeAllocator ranges_;
  std::size_t end_ = 0;  // of all that was ever taken
  std::size_t taken_bytes_ = 0;
  std::size_t stale_bytes_ = 0;
};

}  // namespace tenure::detail
