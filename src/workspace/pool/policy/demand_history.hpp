#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "trace/remembered_cycles.hpp"
#include "workspace/pool/holdings.hpp"

namespace tenure::detail {

/// What a stretch of time asked of a pool, in bytes.
struct Demand {
  std::size_t busy = 0;           ///< the peak
  std::size_t pinned = 0;         ///< the peak
  std::size_t trough = SIZE_MAX;  ///< the least that was busy
  /// The peak of what the whole process could not do without, or 0 if that is unknown.
  std::ptrdiff_t process = 0;

  static Demand of(const Holdings& now) noexcept { return {now.busy, now.pinned, now.busy}; }

  Demand& merge(const Demand& other) noexcept {
    busy = std::max(busy, other.busy);
    pinned = std::max(pinned, other.pinned);
    trough = std::min(trough, other.trough);
    process = std::max(process, other.process);
    return *this;
  }
};

/// The demand of the running stretch, and of the last kRememberedCycles: cycles, or slices of time.
class DemandHistory {
 public:
  void add(const Demand& demand) noexcept {
    running_.merge(demand);
    total_.merge(demand);
  }

  /// Ends the running stretch, and forgets the oldest.
  void start_stretch(const Demand& first) noexcept {
    newest_ = (newest_ + 1) % ended_.size();
    ended_[newest_] = running_;
    total_ = running_ = first;
    for (const Demand& demand : ended_) total_.merge(demand);
  }

  /// For slices of time: `windows` is the time that has passed, as a share of all that is to be
  /// remembered.
  void advance(double windows, const Demand& first) noexcept {
    constexpr auto kSlices = static_cast<double>(kRememberedCycles);
    slices_due_ = std::min(slices_due_ + windows * kSlices, kSlices + 1);
    while (slices_due_ >= 1) {
      start_stretch(first);
      slices_due_ -= 1;
    }
  }

  [[nodiscard]] const Demand& total() const noexcept { return total_; }
  [[nodiscard]] const Demand& last() const noexcept { return ended_[newest_]; }

 private:
  std::array<Demand, kRememberedCycles> ended_{};
  std::size_t newest_ = 0;
  Demand running_;
  Demand total_;
  double slices_due_ = 0;
};

}  // namespace tenure::detail
