#pragma once

#include <algorithm>
#include <cstddef>

#include "limit/job_ledger.hpp"
#include "remap/victim_queue.hpp"

namespace tenure::detail {

/// Counts the turns of a VictimQueue: how often the job's memory could have been replaced. Some
/// comes in by a read and some pushes other memory out, and what does both counts once.
class PagingClock {
 public:
  [[nodiscard]] VictimQueue::Turns now() const noexcept { return now_; }

  /// Takes the job's totals.
  void observe(const JobLedger::Traffic& totals, std::size_t ceiling) noexcept {
    constexpr VictimQueue::Turns kLongestLead = 0.25;
    const auto in_turns = [&](std::size_t bytes) {
      return static_cast<double>(bytes) / static_cast<double>(ceiling);
    };
    read_ += in_turns(totals.read_bytes - seen_.read_bytes);
    freed_ += in_turns(totals.freed_bytes - seen_.freed_bytes);
    seen_ = totals;
    now_ = std::max(read_, freed_);
    read_ = std::max(read_, now_ - kLongestLead);
    freed_ = std::max(freed_, now_ - kLongestLead);
  }

  void skip(VictimQueue::Turns turns) noexcept { read_ = freed_ = now_ += turns; }

 private:
  JobLedger::Traffic seen_;
  VictimQueue::Turns read_ = 0;
  VictimQueue::Turns freed_ = 0;
  VictimQueue::Turns now_ = 0;
};

}  // namespace tenure::detail
