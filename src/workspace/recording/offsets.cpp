#include "workspace/recording/offsets.hpp"

#include <algorithm>
#include <vector>

#include "base/align.hpp"
#include "device/region.hpp"

namespace tenure::detail {

void addresses_to_offsets(std::span<Block> blocks) {
  std::vector<Block*> placed;
  for (Block& block : blocks) {
    if (block.offset) placed.push_back(&block);
  }
  std::sort(placed.begin(), placed.end(), [](auto* a, auto* b) { return a->offset < b->offset; });
  std::size_t touched_until = 0;
  std::size_t left_out = 0;
  for (Block* const block : placed) {
    const std::size_t address = *block->offset;
    left_out += std::max(align_down(address, kFrameBytes), touched_until) - touched_until;
    touched_until = std::max(touched_until, align_up(address + block->size, kFrameBytes));
    block->offset = address - left_out;
  }
}

}  // namespace tenure::detail
