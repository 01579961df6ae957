#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "device/region.hpp"
#include "workspace/pool/range_allocator.hpp"

namespace tenure::detail {

/// Addresses set aside so that blocks which outlive their cycle lie side by side.
///
/// Best fit scatters a growing cache or a queue of kept outputs between holes that are too small to
/// use again and too small to give back as frames. Blocks that are made together die together, so
/// in runs they leave whole frames. The unused end of a run is a block to the range allocator,
/// without memory under it.
class SurvivorRun {
 public:
  explicit SurvivorRun(RangeAllocator& ranges) noexcept : ranges_(ranges) {}

  /// The address, or 0 if there is no room for a new run. `survivor_bytes` is a cycle's worth.
  std::uintptr_t take(std::size_t size, const BlockNote& note, std::size_t survivor_bytes) {
    if (left_ < size) {
      close();
      const std::size_t wanted = std::clamp(survivor_bytes / 2, kFrameBytes, 8 * kFrameBytes);
      const std::size_t bytes = std::max<std::size_t>(wanted / size, 1) * size;
      next_ = ranges_.take(bytes, kPageBytes, {});
      if (next_ == 0) return 0;
      left_ = bytes;
    }
    ranges_.cut(next_, size, note);
    left_ -= size;
    return std::exchange(next_, left_ != 0 ? next_ + size : 0);
  }

  /// Gives back the unused end.
  void close() noexcept {
    if (std::exchange(left_, 0) != 0) ranges_.give_back(std::exchange(next_, 0));
  }

 private:
  RangeAllocator& ranges_;
  std::uintptr_t next_ = 0;
  std::size_t left_ = 0;
};

}  // namespace tenure::detail
