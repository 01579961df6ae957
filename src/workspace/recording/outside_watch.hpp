#pragma once

#include <tenure/trace/cycle_figures.hpp>

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/fork.hpp"
#include "device/machine.hpp"
#include "workspace/recording/child_processes.hpp"
#include "workspace/recording/throttle.hpp"

namespace tenure::detail {

/// Measures what a recording has no blocks for, so that a report can say what it did not see: child
/// processes, and the growth of this one outside the workspace. Thread-safe.
class OutsideWatch {
 public:
  /// Growth counts from the first, by when a program has done most of its imports.
  void note_block() noexcept {
    if (!has_a_block_.load(std::memory_order_relaxed)) note_first_block();
  }
  /// Looks for children, if that is due.
  void end_cycle() noexcept;

  /// Looks once more, and fills in the figures on children and `outside_growth_bytes`. `latest`
  /// must have the workspace's other figures, and `workspace_peak_bytes` is the most that it held.
  void complete(CycleFigures& latest, std::size_t workspace_peak_bytes) noexcept;

 private:
  void note_first_block() noexcept;
  void look_at_children() noexcept;

  const std::size_t earlier_faults_ = faults_of_ended_children();
  std::atomic<bool> has_a_block_ = false;

  ForkSafeLock lock_{LockRank::Leaf};  // guards the rest
  std::optional<ProcessMemory> at_first_block_;
  std::int64_t cycles_ = 0;
  Throttle looks_{100};
  RunningChildren largest_;
};

}  // namespace tenure::detail
