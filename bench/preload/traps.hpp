#pragma once

#include <span>
#include <string_view>

namespace traps {

/// A use of malloc on which a preloaded allocator can take far more memory than glibc's.
struct Trap {
  std::string_view name;
  void (*run)();
};

std::span<const Trap> all();

}  // namespace traps
