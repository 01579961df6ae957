#pragma once

#include <cstddef>

namespace tenure::detail {

/// The memory that can be swapped.
struct SwapUse {
  std::size_t held_bytes = 0;    ///< in RAM
  std::size_t pinned_bytes = 0;  ///< the part of that which has to stay there for now
  std::size_t live_bytes = 0;    ///< what it would hold without a limit
};

/// Says how much a swapper may hold. It is called under the swapper's lock, and perhaps in a signal
/// handler with a small stack.
class SwapLimit {
 public:
  /// How much more it may take now, or, if negative, how much it must give up.
  [[nodiscard]] virtual std::ptrdiff_t spare_bytes(const SwapUse& use) noexcept = 0;
  /// The program would stop thrashing if the swapper could hold `needed_bytes`.
  virtual void note_thrashing(const SwapUse& use, std::size_t needed_bytes) noexcept = 0;

 protected:
  ~SwapLimit() = default;
};

}  // namespace tenure::detail
