#pragma once

// What the kernel says of this process's memory. Nothing here allocates. Call it with all signals
// blocked.
//
// The files stay open, because a descriptor that came and went on a thread of ours could take a
// number that the program was counting on.

#include <cstddef>

#include "device/extent.hpp"
#include "device/machine.hpp"

namespace tenure::detail {

/// All 0 without /proc.
[[nodiscard]] ResidentMemory measure_resident_memory() noexcept;

struct PageCensus {
  std::size_t resident_bytes = 0;
  /// Of pages whose contents no file has, in RAM or in the system's swap.
  std::size_t private_bytes = 0;
};

/// Counts the pages that an extent lies on. If the kernel does not tell, the answer is the safe
/// one: that none is resident yet, and that all have contents of their own.
[[nodiscard]] PageCensus take_census(Extent extent) noexcept;

/// Opens the files now, rather than when they are first needed.
void open_process_files() noexcept;
/// Call in a forked child, which would otherwise be told about its parent.
void forget_process_files() noexcept;

}  // namespace tenure::detail
