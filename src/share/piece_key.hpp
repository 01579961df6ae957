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

/// It reads by way of a small file in RAM, since Docker before 23 forbids `process_vm_readv`. It is
/// for one thread, which has descriptors of its own.
class KeyReader {
 public:
  KeyReader() noexcept;
  KeyReader(const KeyReader&) = delete;
  KeyReader& operator=(const KeyReader&) = delete;
  ~KeyReader();

  /// From a kibibyte, spread over the pages, that includes their first and last bytes.
  [[nodiscard]] PieceKey sample_key(Extent pages) const noexcept;
  /// From all bytes, for pieces that a sample does not tell apart.
  [[nodiscard]] PieceKey full_key(Extent pages) const noexcept;

 private:
  int file_;
};

}  // namespace tenure::detail
