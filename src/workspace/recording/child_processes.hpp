#pragma once

// What the kernel tells of the processes that this one has started.

#include <cstddef>

namespace tenure::detail {

/// One system call. A child that has ended counts until it is waited for.
[[nodiscard]] bool has_children() noexcept;

struct RunningChildren {
  std::size_t count = 0;
  /// What they have written to and share with no other process, so not what a fork has left shared.
  std::size_t bytes = 0;
};

/// The children's own children count too. It reads about every process of the machine and walks the
/// children's page tables, which takes milliseconds. Without /proc or room on the heap it finds
/// none.
[[nodiscard]] RunningChildren running_children() noexcept;

/// The page faults of all children that have ended and been waited for. Their peaks would say more,
/// but the kernel starts each at the size of its parent.
[[nodiscard]] std::size_t faults_of_ended_children() noexcept;

/// Leaves that many out of `faults_of_ended_children` from now on.
void overlook_faults(std::size_t faults) noexcept;

}  // namespace tenure::detail
