#pragma once

#include <tenure/base/duration.hpp>

#include <cstddef>

#include "base/time_share.hpp"
#include "limit/memory_limit.hpp"
#include "os/process_status.hpp"
#include "remap/freezer.hpp"

namespace tenure::detail {

/// Measures this process against its limit. The kernel's quick figures need some corrections, which
/// are slow to find and so are renewed only near the limit. One thread at a time, with all signals
/// blocked. It may be used while the other threads are stopped.
class UsageMeter {
 public:
  explicit UsageMeter(MemoryLimit& limit) noexcept : limit_(limit) {}

  [[nodiscard]] MemoryLimit::MemoryStatus measure(Seconds now) noexcept;
  /// As of the last measurement.
  [[nodiscard]] const ProcessStatus& status() const noexcept { return status_; }

  /// The process has forked, or with `is_child`, has just been forked.
  void note_fork(bool is_child) noexcept;
  /// Takes the process's count of faults. Each may have copied a page that was shared.
  void note_faults(std::size_t total) noexcept;
  /// Asks what is still shared with forked relatives, if that is due.
  void recount_inherited() noexcept;
  /// Asks which files' pages are mapped in. The freezer has just listed the mappings.
  void recount_files(Freezer& freezer, bool has_company) noexcept;

  /// What it holds now cannot be paged. With `false`, all might.
  void note_immovable(bool is_all) noexcept;
  void note_all_stuck() noexcept { corrections_.immovable_bytes = SIZE_MAX; }

  void open_files() noexcept;
  void forget_in_child() noexcept;

 private:
  MemoryLimit& limit_;
  StatusFile status_file_;
  RollupFile rollup_file_;
  ProcessStatus status_;
  MemoryLimit::Corrections corrections_;
  bool may_share_ = false;
  std::size_t faults_ = 0;
  TimeShare inherited_counts_;
  TimeShare library_counts_;
};

}  // namespace tenure::detail
