#pragma once

#include <cstddef>
#include <cstdint>

#include "base/linked_list.hpp"
#include "pager/frame_gate.hpp"
#include "pager/policy/piece.hpp"

namespace tenure::detail {

struct FrameTransfer;

/// Where the store has a frame.
struct DiskCopy {
  std::size_t offset = 0;  ///< of the frame's start
  /// The part of the frame that is there.
  std::uint32_t first = 0;
  std::uint32_t end = 0;
};

/// What a pager knows of one frame. All zeros describe one that is not its own.
struct PagedFrame : ListLinks<PagedFrame> {
  /// Where its memory is.
  enum class Place : std::uint8_t {
    /// Its addresses are closed. If it is saved they map its copy, so a debugger sees that.
    Nowhere,
    Home,  ///< at its own address, as a buffer that has been moved in
    /// At its own address, in pages that cannot serve as a buffer: they were there before the
    /// pager was, they map a file, a forked process shares them, or the program has changed their
    /// mapping.
    Foreign,
    Staged,
    /// It is frozen memory until its blocks have ended, and its contents count as dirty.
    Kernel,
  };

  enum class Contents : std::uint8_t {
    None,  ///< no block has been given anything in it
    Zeros,
    Saved,  ///< as in its copy on the disk
    Dirty,  ///< in its memory alone
  };

  std::uintptr_t address = 0;
  Place place = Place::Nowhere;
  Contents contents = Contents::None;
  Access access = Access::None;
  std::uint8_t failed_reads = 0;
  std::uint32_t closings = 0;  ///< it only grows, also when the frame is given away

  std::byte* buffer = nullptr;  ///< while it is staged
  FrameTransfer* transfer = nullptr;
  DiskCopy copy;  ///< while it is saved

  Piece* covering = nullptr;  ///< the live piece that starts before it and reaches into it
  Piece* starting = nullptr;  ///< the first of those that start in it

  Position last_use = 0;
  /// A cache of the forecast for its pieces, which holds in one generation of that.
  Position next_use = 0;
  unsigned foreseen_in = 0;  ///< that generation plus 1, or 0

  std::uint32_t opened_at_birth = 0;  ///< how many blocks had been made by then
  std::uint32_t closed_at_microsecond = 0;
  std::uint32_t planned_in = 0;  ///< the last plan that needs it

  [[nodiscard]] Extent extent() const noexcept { return {address, kFrameBytes}; }
  [[nodiscard]] bool has_pieces() const noexcept {
    return covering != nullptr || starting != nullptr;
  }

  template <class Visit>
  void for_each_piece(Visit visit) const {
    if (covering != nullptr) visit(*covering);
    for (Piece* piece = starting; piece != nullptr; piece = piece->next_in_frame) visit(*piece);
  }

  /// Null if no live block lies there.
  [[nodiscard]] Piece* piece_at(std::uintptr_t inside) const noexcept {
    Piece* found = nullptr;
    for_each_piece([&](Piece& piece) {
      if (piece.memory.contains(inside)) found = &piece;
    });
    return found;
  }
};

}  // namespace tenure::detail
