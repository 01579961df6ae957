#pragma once

#include <cstddef>

namespace tenure::detail {

/// The memory that a pager looks after.
struct FrameUse {
  std::size_t held_bytes = 0;    ///< in RAM
  std::size_t pinned_bytes = 0;  ///< the part of that which has to stay there for now
  std::size_t live_bytes = 0;    ///< what it would hold without a limit
  /// The errno of a disk that keeps failing, so that nothing can be paged out, or 0.
  int disk_error = 0;
};

/// Says how much a pager may hold. It is called under the pager's lock, and perhaps in a signal
/// handler with a small stack.
class FrameBudget {
 public:
  /// How much more it may take now, or, if negative, how much it must give up.
  [[nodiscard]] virtual std::ptrdiff_t spare_bytes(const FrameUse& use) noexcept = 0;
  /// Whether frames without a pin may lose their pages. It is asked after they were closed, so
  /// nothing can begin to use them meanwhile. After a no, the pager withdraws.
  [[nodiscard]] virtual bool may_page() noexcept = 0;

 protected:
  ~FrameBudget() = default;
};

}  // namespace tenure::detail
