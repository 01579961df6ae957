#pragma once

#include <cstddef>
#include <cstdint>

#include "record/python_stack.hpp"

namespace tenure::detail::journal {

/// Picks small blocks with a chance in proportion to their size. Each that it picks stands for
/// `kMeanBytes`, so sums of them are unbiased. It is ready when it is all zeros, and is for one
/// thread at a time.
class ByteSampler {
 public:
  static constexpr std::size_t kMeanBytes = std::size_t{256} << 10;

  /// Whether to call `pick`.
  [[nodiscard, gnu::always_inline]] bool is_due_after(std::size_t bytes) noexcept {
    return (bytes_left_ -= static_cast<std::ptrdiff_t>(bytes)) < 0;
  }

  /// Returns how many bytes the last block stands for, which can be 0 for a thread's first.
  [[nodiscard]] std::size_t pick(std::uint64_t seed) noexcept {
    if (state_ == 0) bytes_left_ += draw(state_ = seed | 1);
    std::size_t bytes = 0;
    for (; bytes_left_ < 0; bytes += kMeanBytes) bytes_left_ += draw(state_ += 2);
    return bytes;
  }

 private:
  /// Gaps of a fixed length could fall in step with a loop.
  static std::ptrdiff_t draw(std::uint64_t state) noexcept {
    return static_cast<std::ptrdiff_t>(mixed(mixed(0, state), 0) % (2 * kMeanBytes + 1));
  }

  std::ptrdiff_t bytes_left_ = 0;
  std::uint64_t state_ = 0;
};

}  // namespace tenure::detail::journal
