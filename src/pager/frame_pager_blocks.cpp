// The part of FramePager that attaches and detaches blocks.

#include <algorithm>
#include <cassert>
#include <cstring>
#include <new>

#include "pager/frame_pager.hpp"
#include "pager/frame_pager_guard.hpp"

namespace tenure::detail {
namespace {

constexpr Site kSiteOfAdoption = UINT16_MAX;

/// The one in which a frame starts, cut to the frame.
Mapping mapping_under(Extent frame, std::span<const Mapping> mappings) noexcept {
  const auto found = std::ranges::partition_point(
      mappings, [&](const Mapping& mapping) { return mapping.pages.end() <= frame.address; });
  return found != mappings.end() ? found->within(frame) : Mapping();
}

/// Visits each run of the frames under the memory that the store does not have yet.
template <class Visit>
void for_each_new_run(FrameStore& store, Extent memory, Visit visit) noexcept {
  Extent run;
  memory.for_each_frame([&](std::uintptr_t address) {
    if (store.find(address)->address != 0) return;
    if (address != run.end()) {
      if (run.bytes != 0) visit(run);
      run = {address, 0};
    }
    run.bytes += kFrameBytes;
  });
  if (run.bytes != 0) visit(run);
}

}  // namespace

bool FramePager::reserve_for(std::span<const Extent> blocks) noexcept try {
  std::size_t pieces = 0;
  for (const Extent block : blocks) {
    store_.prepare_to_take(block);
    pieces += piece_count(block.bytes);
  }
  forecast_.reserve(pieces);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

bool FramePager::adopt(std::span<const Extent> blocks, std::span<const Mapping> mappings) noexcept {
  const Guard guard(*this);
  return is_active_ && adopt_locked(blocks, mappings);
}

void FramePager::take_back_from_kernel() noexcept {
  const Guard guard(*this);
  store_.take_back_from_kernel();
}

bool FramePager::adopt_locked(std::span<const Extent> blocks,
                              std::span<const Mapping> mappings) noexcept {
  if (!reserve_for(blocks)) return false;
  for (const Extent block : blocks) {
    for_each_new_run(store_, block, [&](Extent run) {
      // It is closed first, so that no thread can write to a frame after it was found empty, and
      // all at once, or a thread that is filling it would keep ahead.
      run.for_each_frame([&](std::uintptr_t address) {
        store_.take_foreign(address);
        store_.begin_closing(*store_.find(address));
      });
      store_.finish_closing();
      store_.for_each_frame(run, [&](PagedFrame& frame) {
        if (frame.access == Access::None)
          store_.empty_foreign(frame, mapping_under(frame.extent(), mappings));
      });
    });
    make_block(block, kSiteOfAdoption);
  }
  return true;
}

void FramePager::take_new_frames(Extent memory) noexcept {
  for_each_new_run(store_, memory, [&](Extent run) { store_.take_blank(run); });
}

FramePager::Uncleared FramePager::attach(Extent block, bool is_zeroed, Site site) noexcept {
  const Guard guard(*this);
  if (is_active_ && !reserve_for({&block, 1})) withdraw_locked();
  if (!is_active_) return {block};
  take_new_frames(block);
  const Uncleared uncleared = is_zeroed ? prepare_zeros(block) : Uncleared();
  Piece& first = make_block(block, site);
  watch_.note_birth();
  prepare_frames(first);
  watch_and_plan();
  return uncleared;
}

void FramePager::resize(Extent block, Site site) noexcept {
  const Guard guard(*this);
  if (is_active_ && !reserve_for({&block, 1})) withdraw_locked();
  Piece* const old = find_block(block.address);
  if (old == nullptr) return;
  const Extent old_memory{block.address, old->block_bytes};
  unlink_block(*old);
  take_new_frames(block);
  Piece& first = make_block(block, site);
  clear_empty_frames(old_memory);
  prepare_frames(first);
  watch_and_plan();
}

/// The parts that the caller has to clear are those that share their frames or are warm.
FramePager::Uncleared FramePager::prepare_zeros(Extent memory) noexcept {
  Uncleared uncleared{};
  store_.for_each_frame(memory, [&](PagedFrame& frame) {
    if (frame.contents == PagedFrame::Contents::Zeros) return;
    const bool is_first = frame.address <= memory.address;
    const bool is_edge = is_first || frame.extent().end() >= memory.end();
    if (is_edge && (frame.has_pieces() || frame.access == Access::Write)) {
      uncleared[is_first ? 0 : 1] = memory.overlap(frame.extent());
    } else if (!store_.make_zeros(frame)) {
      frame.contents = PagedFrame::Contents::Dirty;
      store_.open(frame, Access::Write);
      std::memset(pointer_to(frame.address), 0, kFrameBytes);
    }
  });
  return uncleared;
}

/// A small block on open frames is about to be written unseen, so that counts as a touch. A large
/// one is filled bit by bit, and its warm frames may be of more use elsewhere until then.
void FramePager::prepare_frames(Piece& first) noexcept {
  bool is_open_in_part = false;
  const bool is_large = first.next_in_block != nullptr;
  store_.for_each_frame({first.memory.address, first.block_bytes}, [&](PagedFrame& frame) {
    if (frame.access == Access::None) return;
    if (is_large && store_.begin_closing(frame)) return;
    is_open_in_part = true;
    if (frame.contents == PagedFrame::Contents::None) open(frame, Access::Write);
  });
  store_.finish_closing();
  if (is_large || !is_open_in_part) return;
  note_touch(first);
  open_what_is_at_hand(first, Access::Write);
}

void FramePager::detach(std::uintptr_t block) noexcept {
  const Guard guard(*this);
  Piece* const first = find_block(block);
  if (first == nullptr) return;
  const Extent memory{block, first->block_bytes};
  unlink_block(*first);
  clear_empty_frames(memory);
}

void FramePager::give_back(Extent frames) noexcept {
  const Guard guard(*this);
  frames.for_each_frame([&](std::uintptr_t address) {
    PagedFrame* const frame = store_.find(address);
    if (frame != nullptr && frame->address != 0) give_away(*frame);
  });
}

/// Frames go in order of their addresses, so a block is met where it starts.
void FramePager::give_away(PagedFrame& frame) noexcept {
  while (frame.starting != nullptr) {
    assert(frame.starting->block_bytes != 0);
    unlink_block(*frame.starting);
  }
  store_.give_away(frame);
}

bool FramePager::discard_frame(std::uintptr_t address) noexcept {
  const Guard guard(*this);
  PagedFrame& frame = *store_.find(address);
  if (frame.address == 0 || !store_.close(frame)) return false;
  store_.clear(frame);
  return store_.make_zeros(frame);
}

bool FramePager::has_frame(std::uintptr_t address) noexcept {
  if (FrameGate::is_attached(address)) return true;
  const Guard guard(*this);
  const PagedFrame* const frame = store_.find(address);
  return frame != nullptr && frame->address != 0;
}

Piece* FramePager::find_block(std::uintptr_t block) const noexcept {
  const PagedFrame* const frame = store_.find(block);
  Piece* const piece = frame != nullptr ? frame->piece_at(block) : nullptr;
  const bool is_start =
      piece != nullptr && piece->block_bytes != 0 && piece->memory.address == block;
  return is_start ? piece : nullptr;
}

std::size_t FramePager::piece_count(std::size_t bytes) const noexcept {
  return std::max<std::size_t>(bytes / piece_bytes_, 1);
}

/// Pieces are cut where frames end, and the last takes the remainder.
Piece& FramePager::make_block(Extent memory, Site site) noexcept {
  Piece* first = nullptr;
  Piece** link = &first;
  std::uintptr_t start = memory.address;
  for (std::size_t left = piece_count(memory.bytes); left != 0; --left) {
    const std::uintptr_t end =
        left == 1 ? memory.end() : align_down(start, kFrameBytes) + piece_bytes_;
    Piece& piece = forecast_.new_piece();
    piece.memory = {start, end - start};
    store_.for_each_frame(piece.memory, [&](PagedFrame& frame) {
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
  if (!residency_.has_ample_room()) was_crowded_lately_ = true;
  return *first;
}

void FramePager::unlink_block(Piece& first) noexcept {
  for_each_piece(first, [&](Piece& piece) {
    store_.for_each_frame(piece.memory, [&](PagedFrame& frame) {
      if (frame.covering == &piece) {
        frame.covering = nullptr;
      } else {
        Piece** link = &frame.starting;
        while (*link != &piece) link = &(*link)->next_in_frame;
        *link = piece.next_in_frame;
      }
      frame.foreseen_in = 0;
      if (!frame.has_pieces()) residency_.count_live(-1);
    });
  });
  forecast_.note_death(first);
}

void FramePager::clear_empty_frames(Extent memory) noexcept {
  store_.for_each_frame(memory, [&](PagedFrame& frame) {
    if (!frame.has_pieces()) store_.clear(frame);
  });
}

}  // namespace tenure::detail
