#pragma once

// A *key* names the bytes of a piece, so that processes can find each other's. It is only a hint:
// equal keys may stand for different bytes.
//
// The program may change or unmap the pages meanwhile, so the kernel does the reading.

#include <cstdint>

#include "device/extent.hpp"

namespace tenure::detail {

struct PieceKey {
  /// 0 if the pages cannot be read.
  std::uint64_t value = 0;
  /// One word all over, as in a buffer that waits to be written.
  bool is_uniform = false;
  bool is_zero = false;
};

/// From a kibibyte, spread over the pages, that includes their first and last bytes.
[[nodiscard]] PieceKey sample_key(Extent pages) noexcept;
/// From all bytes, for pieces that a sample does not tell apart.
[[nodiscard]] PieceKey full_key(Extent pages) noexcept;

}  // namespace tenure::detail
