#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>

#include "workspace/common/observation.hpp"

namespace tenure::detail {

/// Decides when the free memory in `malloc`'s heap goes back. It is told the time.
///
/// The heap is taken to hold the most that was live since its last trim. A trim gives back all that
/// is free, so it waits until that peak has not been needed for a while. For a process at rest that
/// is a second. For a busy one it is so long that faulting the memory in again would take a
/// twentieth of that time, and so a loop of any period loses no more.
class HeapTrimPolicy {
 public:
  /// Less is not worth a thread.
  static constexpr std::size_t kLeastSpareBytes = std::size_t{8} << 20;

  /// A `keep_warm` replaces both times.
  explicit constexpr HeapTrimPolicy(std::optional<Seconds> keep_warm = {}) noexcept
      : keep_warm_(keep_warm) {}

  /// Starts to watch a heap that is past its peak.
  void begin(const Observation& seen) noexcept {
    needed_at_ = busy_at_ = seen.now;
    last_ = seen;
  }

  /// `recent_peak` is the most that was live since the last call.
  [[nodiscard]] bool is_due(const Observation& seen, std::size_t held_bytes, std::size_t live_bytes,
                            std::size_t recent_peak) noexcept {
    constexpr Seconds kRest{1};
    constexpr double kFaultedBytesASecond = 1e9;
    const std::size_t spare = held_bytes - std::min(held_bytes, live_bytes);
    if (recent_peak + std::max(held_bytes / 8, kLeastSpareBytes) > held_bytes)
      needed_at_ = seen.now;
    if (seen.cpu_time - last_.cpu_time > (seen.now - last_.now) / 20) busy_at_ = seen.now;
    last_ = seen;

    const Seconds unneeded = seen.now - needed_at_;
    const Seconds rested = seen.now - busy_at_;
    const Seconds patience(20 * static_cast<double>(spare) / kFaultedBytesASecond);
    if (spare < kLeastSpareBytes) return false;
    if (seen.shortage_bytes != 0) return true;
    if (keep_warm_) return std::max(unneeded, rested) >= *keep_warm_;
    return rested >= kRest || unneeded >= std::max(patience, kRest);
  }

 private:
  std::optional<Seconds> keep_warm_;
  Observation last_;
  Seconds needed_at_{};
  Seconds busy_at_{};
};

}  // namespace tenure::detail
