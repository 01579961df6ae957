#pragma once

#include <cstddef>
#include <cstdint>

namespace tenure::detail {

/// What an adaptive workspace remembers of a live block.
struct BlockNote {
  static constexpr std::uint16_t kUnlogged = UINT16_MAX;

  std::size_t requested = 0;  ///< 0 for addresses that are set aside, and are no one's block
  std::uint32_t cycle = 0;
  std::uint16_t log_index = kUnlogged;  ///< among the requests that its cycle logged
  bool is_zeroed : 1 = false;
  bool has_cold_pages : 1 = false;  ///< whether it got pages that nobody had touched
  bool is_scratch : 1 = false;      ///< whether it was placed as `Fill::Scratch`
};

}  // namespace tenure::detail
