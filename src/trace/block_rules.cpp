#include "trace/block_rules.hpp"

#include <fmt/format.h>

#include <stdexcept>

namespace tenure::detail {
namespace {

BlockDefect too_large(BlockField field, std::size_t bytes) {
  return {field, fmt::format("{} bytes is above the limit of 2^60; use a larger unit", bytes)};
}

std::optional<BlockDefect> find_gap_defect(const Block& block) {
  std::int64_t earliest = block.lower;
  for (const Gap& gap : block.gaps) {
    if (gap.lower < earliest || gap.upper < gap.lower || gap.upper > block.upper) {
      return BlockDefect{BlockField::Gaps,
                         fmt::format("the gap [{}, {}) is out of place; gaps must be in order, "
                                     "disjoint and inside the lifetime [{}, {})",
                                     gap.lower, gap.upper, block.lower, block.upper)};
    }
    if (gap.window_upper < gap.window_lower || gap.window_upper > block.size) {
      return BlockDefect{BlockField::Gaps,
                         fmt::format("the window {}:{} is not inside the block's {} bytes; give "
                                     "one that starts before it ends, and ends there at the latest",
                                     gap.window_lower, gap.window_upper, block.size)};
    }
    earliest = gap.upper;
  }
  return std::nullopt;
}

}  // namespace

std::optional<BlockDefect> find_defect(const Block& block) {
  if (block.upper < block.lower) {
    return BlockDefect{BlockField::Upper,
                       fmt::format("the lifetime [{}, {}) ends before it starts; swap its ends",
                                   block.lower, block.upper)};
  }
  if (block.alignment == 0) {
    return BlockDefect{BlockField::Alignment, "the alignment is 0; use 1 for none"};
  }
  if (block.size > kMaxBlockBytes) return too_large(BlockField::Size, block.size);
  if (block.alignment > kMaxBlockBytes) return too_large(BlockField::Alignment, block.alignment);
  if (block.offset > kMaxTotalBytes) {
    return BlockDefect{
        BlockField::Offset,
        fmt::format("the offset {} is above the limit of 2^62; use a larger unit", *block.offset)};
  }
  return find_gap_defect(block);
}

void throw_total_too_large() {
  throw std::invalid_argument("the sizes add up to more than 2^62; use a larger unit");
}

void require_well_formed(std::span<const Block> blocks) {
  if (blocks.size() > kMaxBlocks) {
    throw std::invalid_argument(fmt::format("{} blocks are more than the limit of {}; split them",
                                            blocks.size(), kMaxBlocks));
  }
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (const auto defect = find_defect(blocks[index])) {
      throw std::invalid_argument(fmt::format("block {}: {}", index, defect->reason));
    }
  }
}

}  // namespace tenure::detail
