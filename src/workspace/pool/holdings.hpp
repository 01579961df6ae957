#pragma once

#include <cstddef>

namespace tenure::detail {

/// The memory of a pool at one moment, in bytes. A page is *busy* while a block lies on it, *idle*
/// if it is resident but not busy, and *cold* if it is not resident. An idle page in a frame that
/// has busy ones is a *hole*.
struct Holdings {
  std::size_t resident = 0;
  std::size_t busy = 0;
  std::size_t pinned = 0;  ///< the busy pages and the holes

  [[nodiscard]] std::size_t idle() const noexcept { return resident - busy; }
};

}  // namespace tenure::detail
