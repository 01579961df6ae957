// The part of Swapper that takes over memory which was there before it, and gives mapped files
// back.

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "swap/give_up.hpp"
#include "swap/own_process.hpp"
#include "swap/swapper.hpp"
#include "swap/swapper_guard.hpp"

namespace tenure::detail {
namespace {

/// The tensors of a checkpoint lie in no particular order, so its pieces are as small as can be.
constexpr std::size_t kPieceBytesOfAFile = kFrameBytes;

constexpr Site kSiteOfAdoption = UINT16_MAX;

}  // namespace

void Swapper::adopt_blocks(std::span<const Extent> blocks) {
  const Guard guard(*this);
  std::size_t pieces = 0;
  for (const Extent block : blocks) {
    store_.prepare_to_take(block);
    pieces += piece_count(block.bytes, piece_bytes_);
  }
  forecast_.reserve(pieces);

  for (const Extent block : blocks) {
    block.for_each_frame([&](std::uintptr_t address) {
      SwapFrame& frame = *store_.find(address);
      if (frame.address != 0) return;
      store_.take_foreign(address, Access::Write, SwapFrame::Contents::Dirty);
      // It is closed first, so that no thread can write to it after it was found empty.
      if (store_.close(frame) && take_census(frame.extent()).private_bytes == 0) {
        store_.empty_foreign(frame, SwapFrame::Contents::Zeros);
      }
    });
    make_block(block, piece_bytes_, kSiteOfAdoption);
  }
}

void Swapper::adopt_file(const MappedFile& mapping) {
  const Guard guard(*this);
  store_.prepare_to_take(mapping.pages);
  forecast_.reserve(piece_count(mapping.pages.bytes, kPieceBytesOfAFile));

  mapping.pages.for_each_frame([&](std::uintptr_t address) {
    SwapFrame& frame = *store_.find(address);
    const std::size_t offset = address - mapping.pages.address;
    frame.is_mapped_file = true;
    frame.is_read_only = !mapping.is_writable;
    frame.copy = {
        .file = mapping.file,
        .offset = mapping.offset + offset,
        .end = static_cast<std::uint32_t>(std::min(kFrameBytes, mapping.file_bytes - offset))};
    mapping.is_writable ? store_.take_foreign(address, Access::Write, SwapFrame::Contents::Dirty)
                        : store_.take_foreign(address, Access::Read, SwapFrame::Contents::Saved);
    ++mapped_frames_;
    if (store_.close(frame) &&
        (frame.is_read_only || take_census(frame.extent()).private_bytes == 0)) {
      store_.empty_foreign(frame, SwapFrame::Contents::Saved);
    }
  });
  make_block(mapping.pages, kPieceBytesOfAFile, kSiteOfAdoption);
}

void Swapper::release_file(const MappedFile& mapping) noexcept {
  const Guard guard(*this);
  give_away_file(mapping);
}

/// Frames that are pinned keep their memory.
void Swapper::give_away_file(const MappedFile& mapping) noexcept {
  store_.end_transfers();
  end_block(*find_block(pointer_to(mapping.pages.address)));
  store_.for_each_frame(mapping.pages, [&](SwapFrame& frame) {
    store_.give_away(frame);
    --mapped_frames_;
  });
}

void Swapper::restore_file(const MappedFile& mapping) noexcept {
  const Guard guard(*this);
  const Access access = mapping.is_writable ? Access::Write : Access::Read;
  // While one frame is awaited, another thread can change one that has been looked at.
  for (bool has_waited = true; std::exchange(has_waited, false);) {
    store_.for_each_frame(mapping.pages, [&](SwapFrame& frame) {
      const bool is_awaited = FrameGate::find(frame.address)->is_pinned();
      if (frame.is_kept || (is_as_in_file(frame, mapping) && !is_awaited)) return;
      frame.is_kept = has_waited = true;
      (void)FrameGate::find(frame.address)->pin(access);
      bring_in(frame, access);
    });
  }
  give_away_file(mapping);
  mapping.pages.for_each_frame([&](std::uintptr_t address) {
    const std::size_t offset = address - mapping.pages.address;
    if (std::exchange(store_.find(address)->is_kept, false))
      return FrameGate::find(address)->unpin();
    const int protection = PROT_READ | (mapping.is_writable ? PROT_WRITE : 0);
    if (mmap(pointer_to(address), std::min(kFrameBytes, mapping.pages.bytes - offset), protection,
             MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, mapping.file.disk_file.descriptor,
             static_cast<off_t>(mapping.offset + offset)) == MAP_FAILED) {
      give_up("tenure: cannot map a file again ({}); leave out --memory", std::strerror(errno));
    }
  });
}

bool Swapper::is_modified(const MappedFile& mapping, std::uintptr_t address) noexcept {
  const Guard guard(*this);
  return !is_as_in_file(*store_.find(address), mapping);
}

/// Once a frame has been changed and saved, its copy is in a swap file.
bool Swapper::is_as_in_file(const SwapFrame& frame, const MappedFile& mapping) noexcept {
  return frame.contents == SwapFrame::Contents::Saved &&
         frame.copy.file.disk_file.descriptor == mapping.file.disk_file.descriptor;
}

}  // namespace tenure::detail
