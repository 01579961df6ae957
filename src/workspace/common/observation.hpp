#pragma once

#include <tenure/base/duration.hpp>

#include <cstddef>
#include <optional>

namespace tenure::detail {

/// What the residency policy learns of the world outside its workspace, the time included.
struct Observation {
  Seconds now{};
  Seconds cpu_time{};  ///< of the whole process
  /// The process's private memory, less what its adaptive workspaces count as resident. It is too
  /// low, or even negative, while some of that is untouched. Unknown without /proc.
  std::optional<std::ptrdiff_t> other_bytes;
  std::size_t shortage_bytes = 0;  ///< how far the container is past the margin of its limit
};

/// Reads all but the shortage from the kernel, in a few microseconds and without allocating.
[[nodiscard]] Observation observe_process() noexcept;

/// Each adaptive workspace in RAM reports here by how much its resident bytes have changed.
void count_resident_change(std::ptrdiff_t bytes) noexcept;
/// The sum of those reports, and the highest that it has been. Neither takes a lock.
[[nodiscard]] std::size_t resident_bytes_in_workspaces() noexcept;
[[nodiscard]] std::size_t peak_bytes_in_workspaces() noexcept;

}  // namespace tenure::detail
