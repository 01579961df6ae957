#pragma once

#include <tenure/trace/block.hpp>

#include <optional>
#include <span>
#include <string>

namespace tenure::detail {

/// The field of a Block that breaks its contract.
enum class BlockField { Upper, Size, Alignment, Offset, Gaps };

struct BlockDefect {
  BlockField field;
  std::string reason;
};

/// The most that a file or a plan may have.
inline constexpr std::size_t kMaxBlocks = 50'000'000;
/// No size or alignment is above this, so that a sum of a few cannot overflow.
inline constexpr std::size_t kMaxBlockBytes = std::size_t{1} << 60;
/// Nor is an offset, or the sum of all sizes, above this.
inline constexpr std::size_t kMaxTotalBytes = std::size_t{1} << 62;

[[noreturn]] void throw_total_too_large();

[[nodiscard]] std::optional<BlockDefect> find_defect(const Block& block);

/// Throws std::invalid_argument for too many blocks, or for the first with a defect.
void require_well_formed(std::span<const Block> blocks);

}  // namespace tenure::detail
