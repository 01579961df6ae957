#pragma once

#include <cstddef>
#include <span>

#include "script.hpp"

namespace replay {

/// Which allocator plays: malloc, or a workspace with or without a restriction.
enum class Setup { Malloc, Tenure, NoHugePages, NoMoves, AddressLimit, MappedFile };

/// A script that is not on the heap.
struct ScriptView {
  std::span<const Event> events;
  std::size_t cycles = 0;
  std::size_t floor = 0;
};

/// Memory is resident bytes above those before the first allocation. Rates are per cycle, over the
/// second half of the cycles.
struct Measurement {
  double peak_bytes = 0;
  double late_peak_bytes = 0;  ///< in the second half
  double faults = 0;
  double committed_bytes = 0;
  double seconds = 0;

  // Tenure's own account.
  double pages_changed = 0;  ///< moved, committed or released
  double span_bytes = 0;     ///< of the last cycle
  double plans = 0;          ///< in the whole run
};

/// A restriction stays on the process. Throws if a block's contents change.
Measurement measure(const ScriptView& script, Setup setup);

/// Populated memory that is not on the heap: the whole of a file, or zeros if `file` is -1.
void* map(std::size_t bytes, int file);

}  // namespace replay
