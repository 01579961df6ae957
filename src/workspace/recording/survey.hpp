#pragma once

// The rules by which a recording learns what holds its blocks.

#include <tenure/workspace/host_recording.hpp>

#include <chrono>
#include <cstdint>
#include <span>

#include "trace/holders.hpp"

namespace tenure::detail {

/// What holds a block, given all arrays in order of address. It is unknown if none lies in it.
[[nodiscard]] Holder holder_of(std::uintptr_t address, std::size_t bytes,
                               std::span<const HeldArray> arrays);

/// Surveys must happen while the loop runs, because a function's lists are gone when it returns.
/// The doubling lets a short run have several, whatever they cost.
class SurveySchedule {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_due(std::int64_t cycle, Clock::time_point now) const noexcept {
    return cycle > last_cycle_ && (cycle >= 2 * last_cycle_ || now >= affordable_at_);
  }

  void note_survey(std::int64_t cycle, Clock::time_point start, Clock::time_point end) noexcept {
    last_cycle_ = cycle;
    affordable_at_ = end + 100 * (end - start);
  }

 private:
  std::int64_t last_cycle_ = 0;
  Clock::time_point affordable_at_;
};

}  // namespace tenure::detail
