#pragma once

#include <cstddef>
#include <utility>

#include "limit/job_ledger.hpp"
#include "remap/victim_queue.hpp"

namespace tenure::detail {

/// Counts the turns of a VictimQueue: how often the job's memory could have been replaced. That
/// takes freeing it and reading as much back, so each counts half.
class PagingClock {
 public:
  [[nodiscard]] VictimQueue::Turns now() const noexcept { return now_; }

  /// Takes the job's totals.
  void observe(const JobLedger::Traffic& totals, std::size_t ceiling) noexcept {
    const std::size_t bytes = totals.read_bytes + totals.freed_bytes;
    now_ += static_cast<double>(bytes - std::exchange(seen_bytes_, bytes)) / 2 /
            static_cast<double>(ceiling);
  }

  void skip(VictimQueue::Turns turns) noexcept { now_ += turns; }

 private:
  std::size_t seen_bytes_ = 0;
  VictimQueue::Turns now_ = 0;
};

}  // namespace tenure::detail
