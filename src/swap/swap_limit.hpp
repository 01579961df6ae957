#pragma once

#include <cstddef>

namespace tenure::detail {

/// The memory that can be swapped.
struct SwapUse {
  std::size_t held_bytes = 0;    ///< in RAM
  std::size_t pinned_bytes = 0;  ///< the part of that which has to stay there for now
  std::size_t live_bytes = 0;    ///< what it would hold without a limit

  // The parts of the held and of the live bytes that are as in mapped files, and so the kernel's.
  std::size_t held_in_file_bytes = 0;
  std::size_t live_in_file_bytes = 0;

  /// Nothing can be paged out: the disk fails, or paging has stopped.
  bool is_stuck = false;
};

/// Says how much a swapper may hold. It is called under the swapper's lock, and perhaps in a signal
/// handler with a small stack.
class SwapLimit {
 public:
  /// How much more it may take now, or, if negative, how much it must give up.
  [[nodiscard]] virtual std::ptrdiff_t spare_bytes(const SwapUse& use) noexcept = 0;
  /// Whether frames without a pin may lose their pages. It is asked after they were closed, so
  /// nothing can begin to use them meanwhile. After one no, the swapper stops paging for good.
  [[nodiscard]] virtual bool may_page() noexcept = 0;

  /// The program would stop thrashing if the swapper could hold `needed_bytes`.
  virtual void note_thrashing(const SwapUse& use, std::size_t needed_bytes) noexcept = 0;
  /// Writes fail with this errno, and the swapper holds more than it should until they work again.
  virtual void note_failing_disk(const char* directory, int error) noexcept = 0;

 protected:
  ~SwapLimit() = default;
};

}  // namespace tenure::detail
