#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tenure::detail {

/// What the residency policy learns of the world outside its workspace, the time included.
struct Observation {
  Seconds now{};
  Seconds cpu_time{};  ///< of the whole process
  /// The process's private memory, less what its adaptive workspaces count as resident. It is too
  /// low, or even negative, while some of that is untouched. Unknown without /proc.
  std::optional<std::ptrdiff_t> other_bytes;
  /// What the workspaces of the job's other processes count as resident, touched or not. Those that
  /// have ended stay in it, so only its changes tell anything.
  std::ptrdiff_t sibling_bytes = 0;
  std::size_t shortage_bytes = 0;     ///< how far the container is past the margin of its limit
  std::size_t room_bytes = SIZE_MAX;  ///< at least so much is left under that limit

  /// Since an earlier reading, if there is one.
  [[nodiscard]] std::size_t growth_of_siblings(std::optional<std::ptrdiff_t> then) const noexcept {
    return then && sibling_bytes > *then ? static_cast<std::size_t>(sibling_bytes - *then) : 0;
  }
};

/// Reads all but the container's figures, in a few microseconds and without allocating.
[[nodiscard]] Observation observe_process() noexcept;

/// Each adaptive workspace in RAM reports here by how much its resident bytes have changed.
void count_resident_change(std::ptrdiff_t bytes) noexcept;
/// Has those reports added to a count that the job shares. Call it while there is one thread.
void share_resident_changes(std::atomic<std::ptrdiff_t>& count_of_job) noexcept;
/// The sum of those reports, and the highest that it has been. Neither takes a lock.
[[nodiscard]] std::size_t resident_bytes_in_workspaces() noexcept;
[[nodiscard]] std::size_t peak_bytes_in_workspaces() noexcept;

}  // namespace tenure::detail
