// How a large block changes its size: in place, or by moving its frames to a larger span.

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/align.hpp"
#include "workspace/common/paging_layer.hpp"
#include "workspace/pool/large_heap.hpp"

namespace tenure::detail {

Placed LargeHeap::resize(void* block, std::size_t bytes, Resizing resizing) {
  const std::uintptr_t address = address_of(block);
  Guard guard(lock_);
  free_parked();
  const std::size_t old_bytes = addresses_.note_of(address)->requested;
  if (bytes > old_bytes && bytes - old_bytes > ledger_.room()) return {.is_over_limit = true};
  const Extent old_pages = Extent::under(address, old_bytes);
  const Extent pages = Extent::under(address, bytes);
  // The block is never freed at the sizes that it outgrows, so this is the time to learn of them.
  if (std::bit_width(bytes) > std::bit_width(old_bytes)) {
    learn_density(address, *addresses_.note_of(address));
  }
  if (!addresses_.resize(address, pages.bytes)) {
    if (resizing == Resizing::InPlace) return {};
    return {relocate(address, *addresses_.note_of(address), bytes, guard)};
  }

  if (pages.bytes > old_pages.bytes &&
      !occupy_added({address, bytes}, {old_pages.end(), pages.bytes - old_pages.bytes}, guard)) {
    return {};
  }
  change_size(*addresses_.note_of(address), bytes);
  if (pool_has_frames()) paging_layer->resize(pages);
  if (bytes > old_bytes) {
    poisoner_.unpoison(pointer_to(align_down(address + old_bytes, 8)),
                       bytes - old_bytes + old_bytes % 8);
    return {block};
  }
  poisoner_.poison(pointer_to(address + bytes), old_pages.bytes - bytes);
  supply_.vacate({pages.end(), old_pages.bytes - pages.bytes});
  follow_free(guard);
  return {block};
}

/// `block` has the size that it is growing to.
bool LargeHeap::occupy_added(Extent block, Extent added, Guard& guard) {
  Fill fill = added.bytes < kFrameBytes ? Fill::Warm : policy_.fill.choose(block.bytes, false);
  if (fill == Fill::Scratch) fill = Fill::Lazy;  // a block that grows is not brief
  return added.bytes == 0 || occupy_for_block(block.address,
                                              {.extent = added,
                                               .fill = fill,
                                               .is_last_resort = true,
                                               .has_frames = pool_has_frames()},
                                              guard);
}

/// Whole frames move, if the block has at least one, and the rest is copied. Null if that does not
/// fit the budget.
void* LargeHeap::relocate(std::uintptr_t address, BlockNote note, std::size_t bytes, Guard& guard) {
  const Extent source = Extent::under(address, note.requested);
  const Extent movable =
      memory_.is_private_ram && !pool_has_frames() ? source.whole_frames() : Extent{address, 0};
  const std::size_t size = align_up(bytes, kPageBytes);
  const std::uintptr_t target =
      movable.bytes != 0 ? addresses_.take_to_grow(size, kFrameBytes, address % kFrameBytes, note)
                         : addresses_.take_to_grow(size, alignment_, 0, note);
  const std::size_t moved_from = movable.bytes != 0 ? movable.address - address : 0;
  const std::size_t tail_from = moved_from + movable.bytes;
  std::size_t moved = 0;
  Extent head;
  Extent tail;
  const auto undo = [&] {
    supply_.vacate(head);
    supply_.vacate(tail);
    supply_.shrink();
    copy_moved_frames_back({target + moved_from, moved}, movable.address);
    addresses_.give_back(target, cycle());
    follow_free(guard);
  };
  const auto occupy_part = [&](std::size_t from, std::size_t until, Extent& occupied) {
    if (!occupy_added({target, bytes}, {target + from, until - from}, guard)) return false;
    occupied = {target + from, until - from};
    return true;
  };
  bool fits = false;
  try {
    // What can be refused comes first, so that moves need undoing only if the kernel stops them.
    if (occupy_part(0, moved_from, head) && occupy_part(tail_from, size, tail)) {
      moved = supply_.move_busy_frames(movable, target + moved_from);
      fits = occupy_added({target, bytes}, {target + moved_from + moved, movable.bytes - moved},
                          guard);
    }
  } catch (...) {
    undo();
    throw;
  }
  if (!fits) return undo(), nullptr;
  change_size(*addresses_.note_of(target), bytes);
  if (pool_has_frames()) paging_layer->attach({target, size}, /*is_zeroed=*/false);

  const std::size_t moved_until = moved_from + moved;
  ++relocations_;
  {
    const Unlocked unlocked(guard);
    poisoner_.unpoison(pointer_to(target), bytes);
    std::memcpy(pointer_to(target), pointer_to(address), moved_from);
    std::memcpy(pointer_to(target + moved_until), pointer_to(address + moved_until),
                note.requested - std::min(note.requested, moved_until));
    poisoner_.poison(pointer_to(address), source.bytes);
  }
  --relocations_;
  if (pool_has_frames()) paging_layer->detach(source);
  supply_.vacate({address, moved_from});
  supply_.vacate({address + moved_until, source.bytes - moved_until});
  addresses_.give_back(address, cycle());
  follow_free(guard);
  return pointer_to(target);
}

/// A frame that was moved away leaves its mapping behind, so this cannot fail.
void LargeHeap::copy_moved_frames_back(Extent moved, std::uintptr_t origin) {
  for (std::size_t offset = 0; offset < moved.bytes; offset += kFrameBytes) {
    const Extent frame{moved.address + offset, kFrameBytes};
    const Extent emptied{origin + offset, kFrameBytes};
    table_.mark_busy(emptied);
    table_.commit(emptied, PageSize::Small);
    poisoner_.unpoison(pointer_to(frame.address), kFrameBytes);
    std::memcpy(pointer_to(emptied.address), pointer_to(frame.address), kFrameBytes);
    poisoner_.poison(pointer_to(frame.address), kFrameBytes);
    supply_.vacate(frame);
    table_.release_frames(frame);
  }
}

void LargeHeap::change_size(BlockNote& note, std::size_t bytes) noexcept {
  young_.remove(note);
  ledger_.refund(note.requested);
  note = {.requested = bytes, .cycle = cycle(), .has_cold_pages = note.has_cold_pages};
  ledger_.charge(bytes);
  young_.add(note);
}

}  // namespace tenure::detail
