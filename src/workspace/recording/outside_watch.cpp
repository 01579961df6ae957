#include "workspace/recording/outside_watch.hpp"

#include <algorithm>
#include <mutex>

namespace tenure::detail {
namespace {

/// A helper such as `uname`, which libraries run when they are imported, has far fewer.
constexpr std::size_t kFaultsOfAWorker = 2000;

}  // namespace

void OutsideWatch::note_first_block() noexcept {
  if (has_a_block_.exchange(true)) return;
  const ProcessMemory memory = process_memory();
  const std::lock_guard guard(lock_);
  at_first_block_ = memory;
}

void OutsideWatch::end_cycle() noexcept {
  std::unique_lock guard(lock_);
  ++cycles_;
  if (!looks_.is_affordable(Throttle::Clock::now()) && !looks_.have_cycles_doubled(cycles_)) return;
  guard.unlock();
  look_at_children();
}

void OutsideWatch::complete(CycleFigures& latest, std::size_t workspace_peak_bytes) noexcept {
  look_at_children();
  const bool have_workers_ended = faults_of_ended_children() >= earlier_faults_ + kFaultsOfAWorker;
  const std::size_t process_peak = process_memory().peak_bytes;

  const std::lock_guard guard(lock_);
  latest.child_processes = std::max<std::size_t>(largest_.count, have_workers_ended ? 1 : 0);
  latest.child_bytes = largest_.bytes;
  if (!at_first_block_) return;
  // The peak shows what a function has freed on its return, unless it is older than the recording.
  std::size_t outside = latest.heap_bytes + latest.shared_bytes;
  if (process_peak > at_first_block_->peak_bytes) {
    const std::size_t explained = workspace_peak_bytes + latest.mapped_file_bytes;
    outside = std::max(outside, process_peak - std::min(process_peak, explained));
  }
  const std::size_t at_first = at_first_block_->anonymous_bytes + at_first_block_->shared_bytes;
  latest.outside_growth_bytes = outside - std::min(outside, at_first);
}

void OutsideWatch::look_at_children() noexcept {
  if (!has_children()) return;
  const auto start = Throttle::Clock::now();
  const RunningChildren children = running_children();
  const std::lock_guard guard(lock_);
  looks_.note_done(cycles_, start);
  if (children.count != 0 && children.bytes >= largest_.bytes) largest_ = children;
}

}  // namespace tenure::detail
