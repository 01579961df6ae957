#pragma once

#include <cstddef>
#include <cstdint>

#include "device/extent.hpp"

namespace tenure::detail {

/// The number of an event in the log. The first is 1, so that 0 can stand for none.
using Position = std::uint64_t;

/// A stretch of a block whose touches are seen, and foreseen, as one. The first piece also stands
/// for the block. A piece outlives its block for as long as the log remembers that.
struct Piece {
  Extent memory;
  Piece* next_in_block = nullptr;
  Piece* next_in_frame = nullptr;  ///< among those that start in the same frame
  std::size_t block_bytes = 0;     ///< 0 unless it is the first

  Position birth = 0;
  Position last_touch = 0;
  Position death = 0;
  /// The piece that had its role one period earlier, and the one that has it a period later.
  Piece* ancestor = nullptr;
  Piece* heir = nullptr;

  [[nodiscard]] bool is_live() const noexcept { return death == 0; }
};

template <class PieceType, class Visit>
void for_each_piece(PieceType& first, Visit visit) {
  for (PieceType* piece = &first; piece != nullptr; piece = piece->next_in_block) visit(*piece);
}

}  // namespace tenure::detail
