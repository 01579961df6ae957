#pragma once

#include <cstddef>
#include <cstdint>

#include "base/linked_list.hpp"
#include "swap/file_frame.hpp"
#include "swap/frame_gate.hpp"
#include "swap/piece.hpp"
#include "swap/swap_file.hpp"

namespace tenure::detail {

struct FrameTransfer;

/// What a swapper knows of one frame. All zeros describe one that is not its own.
struct SwapFrame : ListLinks<SwapFrame> {
  /// Where its memory is.
  enum class Place : std::uint8_t {
    Nowhere,
    Home,  ///< at its own address, as a buffer that has been moved in
    /// At its own address, in pages that cannot serve as a buffer: they were there before the
    /// swapper was, they map a file, a forked process shares them, or the program has changed their
    /// mapping.
    Foreign,
    Staged,
  };

  enum class Contents : std::uint8_t {
    None,  ///< no block has been given anything in it
    Zeros,
    InFile,  ///< as in the file that it maps, which stays mapped there
    Saved,   ///< as in its copy on the disk
    Dirty,   ///< in its memory alone
  };

  std::uintptr_t address = 0;
  Place place = Place::Nowhere;
  Contents contents = Contents::None;
  Access access = Access::None;
  bool was_changed = false;  ///< after it had been saved
  bool is_kept = false;      ///< its memory is to stay when it is given away
  std::uint8_t failed_reads = 0;
  std::uint32_t closings = 0;  ///< it only grows, also when the frame is given away

  std::byte* buffer = nullptr;  ///< while it is staged
  FrameTransfer* transfer = nullptr;
  DiskCopy copy;  ///< while it is saved
  FileFrame origin;

  Piece* covering = nullptr;  ///< the live piece that starts before it and reaches into it
  Piece* starting = nullptr;  ///< the first of those that start in it

  Position last_use = 0;
  /// A cache of the forecast for its pieces, which holds in one generation of that.
  Position next_use = 0;
  unsigned foreseen_in = 0;  ///< that generation plus 1, or 0

  std::uint32_t opened_at_birth = 0;  ///< how many blocks had been made by then
  std::uint32_t closed_at_microsecond = 0;
  std::uint32_t planned_in = 0;    ///< the last plan that needs it
  std::uint32_t last_episode = 0;  ///< for the ThrashMeter

  [[nodiscard]] Extent extent() const noexcept { return {address, kFrameBytes}; }
  [[nodiscard]] bool is_mapped_file() const noexcept { return origin.bytes != 0; }
  [[nodiscard]] PageSet find_changed_pages() const noexcept {
    return private_pages({address, origin.bytes});
  }
  /// Whether it can be filled from a disk without asking the program.
  [[nodiscard]] bool is_on_disk() const noexcept {
    return contents == Contents::Saved || contents == Contents::InFile;
  }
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
