// The part of Swapper that makes and ends blocks.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "device/host_region.hpp"
#include "swap/swapper.hpp"
#include "swap/swapper_guard.hpp"

namespace tenure::detail {
void* Swapper::allocate(std::size_t bytes, std::size_t alignment, bool is_zeroed, Site site) {
  if (bytes > kMaxBytes / 8) return nullptr;
  Extent memory{0, align_up(bytes, kPageBytes)};
  std::array<Extent, 2> uncleared{};
  {
    const Guard guard(*this);
    if (residency_.budget() == 0) residency_.measure();
    if (residency_.is_halted()) return nullptr;
    if (bytes > residency_.budget() * kFrameBytes && !store_.file().has_room_for(bytes))
      return nullptr;
    forecast_.reserve(piece_count(memory.bytes, piece_bytes_));
    const Slot slot = classes_.take(memory.bytes, alignment);
    memory.address = classes_.extent_of(slot).address;
    if (is_zeroed) uncleared = prepare_zeros(memory);
    Piece& first = make_block(memory, piece_bytes_, site);
    first.slot = slot;
    watch_.note_birth();
    prepare_frames(first);
    watch_and_plan();
  }
  for (const Extent part : uncleared)
    std::fill_n(pointer_to(part.address), part.bytes, std::byte());
  return pointer_to(memory.address);
}

/// Returns the parts that the caller has to clear, which share their frames or are warm.
std::array<Extent, 2> Swapper::prepare_zeros(Extent memory) noexcept {
  std::array<Extent, 2> uncleared{};
  store_.for_each_frame(memory, [&](SwapFrame& frame) {
    if (frame.contents == SwapFrame::Contents::Zeros) return;
    const bool is_first = frame.address <= memory.address;
    const bool is_edge = is_first || frame.extent().end() >= memory.end();
    if (is_edge && (frame.has_pieces() || frame.access == Access::Write)) {
      uncleared[is_first ? 0 : 1] = memory.overlap(frame.extent());
    } else if (!store_.make_zeros(frame)) {
      frame.contents = SwapFrame::Contents::Dirty;
      store_.open(frame, Access::Write);
      std::memset(pointer_to(frame.address), 0, kFrameBytes);
    }
  });
  return uncleared;
}

/// A small block on open frames is about to be written unseen, so that counts as a touch. A large
/// one is filled bit by bit, and its warm frames may be of more use elsewhere until then.
void Swapper::prepare_frames(Piece& first) noexcept {
  bool is_open_in_part = false;
  const bool is_large = first.next_in_block != nullptr;
  store_.for_each_frame({first.memory.address, first.block_bytes}, [&](SwapFrame& frame) {
    if (frame.access == Access::None) return;
    if (is_large && is_crowded_ && store_.begin_closing(frame)) return;
    is_open_in_part = true;
    if (frame.contents == SwapFrame::Contents::None) open(frame, Access::Write);
  });
  store_.finish_closing();
  if (is_large || !is_open_in_part) return;
  note_touch(first);
  open_what_is_at_hand(first, Access::Write);
}

bool Swapper::free(void* block) noexcept {
  const Guard guard(*this);
  Piece* const first = find_block(block);
  if (first == nullptr || store_.find(first->memory.address)->is_mapped_file()) return false;
  if (first->slot.size_class != Slot::kNoClass) classes_.give_back(first->slot);
  end_block(*first);
  return true;
}

std::size_t Swapper::size_of(const void* block) noexcept {
  const Guard guard(*this);
  const Piece* const first = find_block(block);
  return first != nullptr ? first->block_bytes : 0;
}

bool Swapper::discard_frame(std::uintptr_t address) noexcept {
  const Guard guard(*this);
  SwapFrame& frame = *store_.find(address);
  if (residency_.is_halted() || !store_.close(frame)) return false;
  store_.clear(frame);
  return store_.make_zeros(frame);
}

Extent Swapper::block_at(std::uintptr_t address) noexcept {
  const Guard guard(*this);
  for (;;) {
    const SwapFrame* const frame = store_.find(address);
    const Piece* const piece = frame != nullptr ? frame->piece_at(address) : nullptr;
    if (piece == nullptr) return {};
    if (piece->block_bytes != 0) return {piece->memory.address, piece->block_bytes};
    address = piece->memory.address - 1;
  }
}

Piece* Swapper::find_block(const void* block) const noexcept {
  const SwapFrame* const frame = store_.find(address_of(block));
  Piece* const piece = frame != nullptr ? frame->piece_at(address_of(block)) : nullptr;
  const bool is_start =
      piece != nullptr && piece->block_bytes != 0 && piece->memory.address == address_of(block);
  return is_start ? piece : nullptr;
}

std::size_t Swapper::piece_count(std::size_t bytes, std::size_t piece_bytes) noexcept {
  return std::max<std::size_t>(bytes / piece_bytes, 1);
}

/// Pieces are cut where frames end, and the last takes the remainder.
Piece& Swapper::make_block(Extent memory, std::size_t piece_bytes, Site site) noexcept {
  Piece* first = nullptr;
  Piece** link = &first;
  std::uintptr_t start = memory.address;
  for (std::size_t left = piece_count(memory.bytes, piece_bytes); left != 0; --left) {
    const std::uintptr_t end =
        left == 1 ? memory.end() : align_down(start, kFrameBytes) + piece_bytes;
    Piece& piece = forecast_.new_piece();
    piece.memory = {start, end - start};
    store_.for_each_frame(piece.memory, [&](SwapFrame& frame) {
      if (!frame.has_pieces()) residency_.count_live(1);
      frame.foreseen_in = 0;
      if (frame.address <= start) {
        piece.next_in_frame = std::exchange(frame.starting, &piece);
      } else {
        frame.covering = &piece;
      }
    });
    *std::exchange(link, &piece.next_in_block) = &piece;
    start = end;
  }
  first->block_bytes = memory.bytes;
  note_time();
  forecast_.note_birth(*first, site);
  if (!residency_.has_ample_room()) is_crowded_ = was_crowded_lately_ = true;
  return *first;
}

void Swapper::end_block(Piece& first) noexcept {
  for_each_piece(first, [&](Piece& piece) {
    store_.for_each_frame(piece.memory, [&](SwapFrame& frame) {
      if (frame.covering == &piece) {
        frame.covering = nullptr;
      } else {
        Piece** link = &frame.starting;
        while (*link != &piece) link = &(*link)->next_in_frame;
        *link = piece.next_in_frame;
      }
      frame.foreseen_in = 0;
      if (frame.has_pieces()) return;
      residency_.count_live(-1);
      store_.clear(frame);
    });
  });
  forecast_.note_death(first);
}

SizeClasses::Ground::Warmth Swapper::warmth_of(Extent slot) const noexcept {
  bool is_warm = false;
  for (const std::uintptr_t edge : {slot.address, slot.end() - 1}) {
    const SwapFrame& frame = *store_.find(edge);
    const bool is_at_home =
        frame.place == SwapFrame::Place::Home || frame.place == SwapFrame::Place::Foreign;
    if (!is_at_home && frame.has_pieces() && frame.contents > SwapFrame::Contents::Zeros) {
      return Warmth::Blocked;
    }
    is_warm |= is_at_home;
  }
  return is_warm ? Warmth::Warm : Warmth::Cold;
}

std::uintptr_t Swapper::take_addresses(std::size_t bytes) {
  constexpr std::size_t kLeastRegionBytes = std::size_t{1} << 30;
  // One frame stays unused, for vector loads that pass the end of the last block.
  if (unused_addresses_.bytes < bytes + kFrameBytes) {
    reserve_amply(regions_, regions_.size() + 1);
    const Extent region = reserve_frames(
        std::max(bytes + kFrameBytes,
                 align_down(std::min(kLeastRegionBytes, most_to_reserve_ahead()), kFrameBytes)));
    try {
      store_.prepare_to_take(region);
    } catch (...) {
      munmap(pointer_to(region.address), region.bytes);
      throw;
    }
    store_.take_blank(region);
    unused_addresses_ = regions_.emplace_back(region);
  }
  unused_addresses_.bytes -= bytes;
  return std::exchange(unused_addresses_.address, unused_addresses_.address + bytes);
}

}  // namespace tenure::detail
