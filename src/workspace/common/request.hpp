#pragma once

#include <cstddef>
#include <functional>

namespace tenure::detail {

/// Blocks below this size, and of a smaller alignment, are packed together and never paged.
inline constexpr std::size_t kSmallBytes = std::size_t{64} << 10;

/// A checked request for a block: the size is between 1 and kMaxBytes, and the alignment is valid
/// and at least the configured one.
struct Request {
  std::size_t bytes = 0;
  std::size_t alignment = 1;
  bool is_zeroed = false;
  /// Set where the allocator that Tenure replaces would have asked the kernel for huge pages.
  bool wants_huge_pages = false;
  /// Whether it is part of a marked cycle, and so may be planned.
  bool is_in_cycle = false;
  /// Set once nothing can be paged out, so that a budget must be used to its last page.
  bool is_last_resort = false;
  /// If set, it is called with no lock held before the request pages other blocks out.
  const std::function<void()>* before_paging = nullptr;

  [[nodiscard]] bool is_small() const noexcept {
    return bytes < kSmallBytes && alignment < kSmallBytes;
  }
};

}  // namespace tenure::detail
