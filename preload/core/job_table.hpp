#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/time_share.hpp"

namespace tenure::preload {

/// What the processes of a job share. It is ready when it is all zeros.
struct JobTable {
  using Count = std::atomic<std::size_t>;

  /// Each process has its own, so that they do not slow each other down. Its counts stay when the
  /// next process takes it.
  struct alignas(64) Member {
    std::atomic<pid_t> process;
    /// Of its anonymous memory, what it still shares with the process that it was forked from.
    Count inherited_bytes;
    Count requests;
    Count requested_bytes;
    Count read_bytes;
    Count written_bytes;
    Count waited_microseconds;
  };

  /// A System V segment that is removed at once, and so goes with the last process that has it.
  /// Descendants find it through the environment. Where there are no such segments, only forked
  /// children have it. Null if there is no memory for it.
  [[nodiscard]] static JobTable* make(pid_t leader) noexcept;
  /// That of an ancestor, or null.
  [[nodiscard]] static JobTable* find() noexcept;

  /// A process that has called `exec` finds its old place.
  [[nodiscard]] Member& take_place(pid_t process, std::size_t inherited_bytes) noexcept;
  [[nodiscard]] std::span<Member> used_members() noexcept;

  /// Asks the kernel about every member, and raises the peak.
  void measure(bool is_last_chance) noexcept;
  void raise_peak(std::size_t bytes) noexcept;

  pid_t leader;        ///< which prints the line at exit, or 0
  std::int64_t token;  ///< tells it from a later segment with the same number
  Count processes;
  Count peak_bytes;
  std::atomic<std::ptrdiff_t> workspace_bytes;  ///< as for `share_resident_changes`
  std::atomic<bool> has_passed_cap;
  detail::TimeShare quick_measures;
  detail::TimeShare slow_measures;
  detail::TimeShare last_measures;
  Count bytes_at_slow_measure;
  Count used_count;
  std::array<Member, 1024> members;
};

}  // namespace tenure::preload
