#pragma once

#include <cstddef>
#include <optional>
#include <utility>

namespace tenure::detail {

/// The little that even a workspace that does not record keeps, to tell later whether the heap
/// beside it has grown, and why.
class HeapWatch {
 public:
  void note_large_block(std::size_t bytes) noexcept { large_bytes_ += bytes; }

  /// `swing_bytes` is the cycle's peak less what it leaves live, which a leak does not change.
  /// Returns true when the `warm_` fields are due: once the loop is warm, and after a restart.
  [[nodiscard]] bool end_cycle(std::size_t swing_bytes) noexcept {
    constexpr std::size_t kColdCycles = 2;  // they load code, and make the optimiser's state
    const std::pair sizes(swing_bytes, std::exchange(large_bytes_, 0));
    const bool is_uneven = std::exchange(last_sizes_, sizes) != sizes;
    if (++cycles_ > kColdCycles && is_uneven) ++uneven_cycles_;
    return std::exchange(is_restarting_, false) || cycles_ == kColdCycles;
  }

  /// Has growth count from the end of this cycle.
  void restart() noexcept { is_restarting_ = true; }

  [[nodiscard]] bool shapes_vary() const noexcept { return 2 * uneven_cycles_ > cycles_; }

  std::optional<std::size_t> warm_anonymous_bytes;  ///< of the process
  std::size_t warm_resident_bytes = 0;              ///< of the workspace

 private:
  std::size_t cycles_ = 0;
  std::size_t uneven_cycles_ = 0;
  std::size_t large_bytes_ = 0;  // asked for in this cycle
  std::pair<std::size_t, std::size_t> last_sizes_;
  bool is_restarting_ = false;
};

}  // namespace tenure::detail
