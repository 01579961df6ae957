#pragma once

#include <cstddef>
#include <cstdint>

#include "workspace/common/block_note.hpp"

namespace tenure::detail {

/// The live bytes that were allocated since the last cycle ended. The rest have outlived theirs.
class YoungBytes {
 public:
  void add(const BlockNote& block) noexcept {
    if (block.cycle != cycle_) bytes_ = 0;
    cycle_ = block.cycle;
    bytes_ += block.requested;
  }

  void remove(const BlockNote& block) noexcept {
    if (block.cycle == cycle_) bytes_ -= block.requested;
  }

  [[nodiscard]] std::size_t in(std::uint32_t cycle) const noexcept {
    return cycle == cycle_ ? bytes_ : 0;
  }

 private:
  std::uint32_t cycle_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace tenure::detail
