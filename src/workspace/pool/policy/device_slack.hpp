#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "base/align.hpp"
#include "workspace/pool/policy/tuning.hpp"

namespace tenure::detail {

/// How much of the driver's memory a pool may hold above its need. Unmapping stalls the device, so
/// idle frames are kept until a trim, and a loop that keeps moving them is allowed more.
class DeviceSlack {
 public:
  /// How much to take at a time. A chunk that is partly busy wastes its rest.
  [[nodiscard]] static std::size_t chunk_bytes(std::size_t busy_bytes) noexcept {
    return std::clamp(std::bit_floor(busy_bytes / pool_tuning::kDeviceDivisor), kFrameBytes,
                      pool_tuning::kLargestChunk);
  }

  /// While that is set there is no bound, so that no page has to move.
  void keep_pages_in_place(bool keeps) noexcept { keeps_pages_in_place_ = keeps; }

  /// A cycle of a warm loop has had so many bytes moved. Slack fades, so that a rare cycle of
  /// moves, such as an evaluation, does not add up.
  void note_warm_moves(std::size_t bytes, std::size_t peak) noexcept {
    if (bytes == 0) {
      learnt_bytes_ -= learnt_bytes_ / pool_tuning::kDeviceDivisor;
      return;
    }
    ++cycles_with_moves_;
    learnt_bytes_ =
        std::min(learnt_bytes_ + std::min(bytes, peak / pool_tuning::kDeviceDivisor), peak);
  }

  /// Counts a request that no marked cycle covers. Twice the peak in such requests stands for a
  /// cycle.
  [[nodiscard]] bool ends_unmarked_cycle(std::size_t bytes, std::size_t peak) noexcept {
    unmarked_bytes_ += bytes;
    if (unmarked_bytes_ < 2 * peak) return false;
    unmarked_bytes_ = 0;
    return true;
  }

  [[nodiscard]] std::size_t above(std::size_t need) const noexcept {
    if (keeps_pages_in_place_) return kMaxBytes;
    std::size_t slack = need / pool_tuning::kDeviceDivisor + learnt_bytes_;
    if (cycles_with_moves_ < pool_tuning::kCyclesOfThrift)
      slack = std::min(slack, need / pool_tuning::kThriftyDivisor);
    return need + slack + pool_tuning::kTightSlack.bytes;
  }

 private:
  bool keeps_pages_in_place_ = false;
  std::size_t learnt_bytes_ = 0;
  std::size_t cycles_with_moves_ = 0;
  std::size_t unmarked_bytes_ = 0;
};

}  // namespace tenure::detail
