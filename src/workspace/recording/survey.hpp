#pragma once

// The rules by which a recording learns what holds its blocks.

#include <tenure/workspace/host_recording.hpp>

#include <chrono>
#include <cstdint>
#include <span>

#include "trace/holders.hpp"

namespace tenure::detail {

/// What holds a block, given all arrays in order of address. A graph keeps most of its tensors
/// where the interpreter cannot see them, so `unseen` is the answer if no array lies in the block.
[[nodiscard]] Holder holder_of(std::uintptr_t address, std::size_t bytes,
                               std::span<const HeldArray> arrays, Holder unseen);

/// Keeps a chore to 0.1% of the time, unless it is urgent.
class Throttle {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_affordable(Clock::time_point now) const noexcept { return now >= next_; }
  /// Even urgent chores wait for this, so that they are few in a run of any length.
  [[nodiscard]] bool have_cycles_doubled(std::int64_t cycle) const noexcept {
    return cycle >= 2 * last_cycle_;
  }

  void note_done(std::int64_t cycle, Clock::time_point start) noexcept {
    const Clock::time_point end = Clock::now();
    last_cycle_ = cycle;
    next_ = end + 1000 * (end - start);
  }

 private:
  std::int64_t last_cycle_ = 0;
  Clock::time_point next_;
};

}  // namespace tenure::detail
