// The part of Swapper that takes over memory which was there before it, and gives mapped files
// back.

#include <algorithm>
#include <new>

#include "swap/own_process.hpp"
#include "swap/swapper.hpp"
#include "swap/swapper_guard.hpp"

namespace tenure::detail {
namespace {

/// The tensors of a checkpoint lie in no particular order, so its pieces are as small as can be.
constexpr std::size_t kPieceBytesOfAFile = kFrameBytes;

constexpr Site kSiteOfAdoption = UINT16_MAX;

}  // namespace

void Swapper::reserve_for(std::span<const Extent> blocks, std::size_t piece_bytes) {
  std::size_t pieces = 0;
  for (const Extent block : blocks) {
    store_.prepare_to_take(block);
    pieces += piece_count(block.bytes, piece_bytes);
  }
  forecast_.reserve(pieces);
}

void Swapper::prepare_to_adopt(std::span<const Extent> blocks) {
  const Guard guard(*this);
  reserve_for(blocks, piece_bytes_);
}

void Swapper::adopt_blocks(std::span<const Extent> blocks) {
  const Guard guard(*this);
  reserve_for(blocks, piece_bytes_);
  for (const Extent block : blocks) {
    block.for_each_frame([&](std::uintptr_t address) {
      SwapFrame& frame = *store_.find(address);
      if (frame.address != 0) return;
      store_.take_foreign(address);
      // It is closed first, so that no thread can write to it after it was found empty.
      if (!residency_.is_halted() && store_.close(frame) && private_pages(frame.extent()).none())
        store_.empty_foreign(frame);
    });
    make_block(block, piece_bytes_, kSiteOfAdoption);
  }
}

bool Swapper::adopt_file(const MappedFile& mapping, bool is_new) noexcept try {
  const Guard guard(*this);
  if (residency_.is_halted()) return false;
  reserve_for({&mapping.pages, 1}, kPieceBytesOfAFile);
  mapping.pages.for_each_frame([&](std::uintptr_t address) {
    SwapFrame& frame = *store_.find(address);
    frame.origin = {.file = mapping.file,
                    .offset = mapping.offset + (address - mapping.pages.address),
                    .bytes = std::min(kFrameBytes, mapping.pages.end() - address)};
    store_.take_foreign(address);
    if (store_.close(frame) && (is_new || frame.find_changed_pages().none()))
      store_.empty_foreign(frame);
  });
  make_block(mapping.pages, kPieceBytesOfAFile, kSiteOfAdoption);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void Swapper::release_file(const MappedFile& mapping) noexcept {
  const Guard guard(*this);
  store_.end_transfers();
  give_away_file(mapping);
}

void Swapper::give_away_file(const MappedFile& mapping) noexcept {
  end_block(*find_block(pointer_to(mapping.pages.address)));
  store_.for_each_frame(mapping.pages, [&](SwapFrame& frame) { store_.give_away(frame); });
}

void Swapper::restore_file(const MappedFile& mapping) noexcept {
  const Guard guard(*this);
  // While one frame is awaited, another thread can change one that has been looked at.
  for (bool has_waited = true; std::exchange(has_waited, false);) {
    store_.for_each_frame(mapping.pages, [&](SwapFrame& frame) {
      if (frame.is_kept || frame.contents == SwapFrame::Contents::InFile) return;
      frame.is_kept = has_waited = true;
      (void)FrameGate::find(frame.address)->pin(Access::Write);
      bring_in(frame, Access::Write);
    });
  }
  store_.end_transfers();
  store_.for_each_frame(mapping.pages, [&](SwapFrame& frame) {
    if (!frame.is_kept) return;
    FrameGate::find(frame.address)->unpin();
    // A frame that came back as a buffer has no file under it, which a later discard must find.
    frame.origin.changed &= frame.find_changed_pages();
    if (!frame.origin.is_all_changed() || residency_.is_halted() || !store_.close(frame)) return;
    set_access(frame.extent(), Access::Read);
    frame.origin.map_with_changes(pointer_to(frame.address), frame.address, Access::Write);
  });
  set_access(mapping.pages, Access::Write);
  give_away_file(mapping);
}

void Swapper::revert_to_file(Extent pages) noexcept {
  const Guard guard(*this);
  store_.for_each_frame(pages, [&](SwapFrame& frame) {
    if (!frame.is_mapped_file() || frame.contents == SwapFrame::Contents::InFile) return;
    FrameGate& gate = *FrameGate::find(frame.address);
    (void)gate.pin(Access::Write);
    bring_in(frame, Access::Write);
    gate.unpin();
    if (!frame.is_mapped_file()) return;  // another thread has unmapped it meanwhile
    frame.origin.revert(frame.address, pages.overlap({frame.address, frame.origin.bytes}));
    frame.place = SwapFrame::Place::Foreign;
  });
}

}  // namespace tenure::detail
