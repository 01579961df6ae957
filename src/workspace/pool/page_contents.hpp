#pragma once

// Telling pages that were written from those that hold only zeros. The kernel cannot, because it
// counts a page that was cleared or only read as touched.

#include <cstddef>
#include <cstring>

#include "base/align.hpp"
#include "device/region.hpp"

namespace tenure::detail {

inline bool holds_only_zeros(const std::byte* page) noexcept {
  return *page == std::byte{0} && std::memcmp(page, page + 1, kPageBytes - 1) == 0;
}

/// The share of a sample of a large block's pages that hold something other than zeros.
inline double written_share(const std::byte* block, std::size_t bytes) noexcept {
  constexpr std::size_t kSamples = 8;
  std::size_t written = 0;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    const std::size_t offset =
        align_down(bytes / (2 * kSamples + 1) * (2 * sample + 1), kPageBytes);
    if (!holds_only_zeros(block + offset)) ++written;
  }
  return static_cast<double>(written) / kSamples;
}

/// Skips the pages that hold only zeros, because writing to one that nobody has touched would take
/// memory, and reading it takes none.
inline void clear_written_pages(std::byte* first, std::size_t bytes) noexcept {
  std::size_t uncleared = 0;
  for (std::size_t offset = 0; offset + kPageBytes <= bytes; offset += kPageBytes) {
    if (!holds_only_zeros(first + offset)) continue;
    std::memset(first + uncleared, 0, offset - uncleared);
    uncleared = offset + kPageBytes;
  }
  std::memset(first + uncleared, 0, bytes - uncleared);
}

}  // namespace tenure::detail
