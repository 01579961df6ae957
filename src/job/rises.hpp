#pragma once

// What piles up in a process. A window of its journal takes the place of a cycle: the least that
// was live in it is what has outlived it.

#include <cstddef>
#include <optional>
#include <vector>

#include "job/job.hpp"
#include "report/growth.hpp"

namespace tenure::detail::job {

struct Rise {
  std::size_t bytes = 0;
  double bytes_per_second = 0;
  bool has_stopped = false;
  bool was_freed = false;       ///< as the process ended
  Milliseconds stopped_at = 0;  ///< from the process's start
};

/// Nothing unless the floors have risen again and again, and have stayed up.
[[nodiscard]] std::optional<Rise> rise_of(std::vector<std::size_t> floors, Milliseconds window,
                                          bool has_exited);

/// Blocks that pile up together.
struct Pile {
  const Process* process = nullptr;
  /// Their line, or what makes them all, or 0 if they are spread over the program.
  std::size_t place = 0;
  std::size_t maker = 0;
  journal::Kind kind = journal::Kind::Large;
  Cause cause = Cause::Unknown;
  Rise rise;
};

/// The largest first.
[[nodiscard]] std::vector<Pile> piles_of(const Job& job);

/// Of the memory that no line explains, and of shared memory.
[[nodiscard]] std::optional<Rise> unexplained_rise_of(const Process& process);
[[nodiscard]] std::optional<Rise> shared_rise_of(const Process& process);

/// Whether it has been far less busy since then than before.
[[nodiscard]] bool has_rested_since(const Process& process, Milliseconds time);

}  // namespace tenure::detail::job
