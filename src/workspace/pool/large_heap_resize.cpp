// How a large block changes its size: in place, or by moving its frames to a larger span.

#include <algorithm>
#include <cstring>

#include "base/align.hpp"
#include "workspace/pool/large_heap.hpp"

namespace tenure::detail {

Placed LargeHeap::resize(void* block, std::size_t bytes) {
  const std::uintptr_t address = address_of(block);
  Guard guard(lock_);
  const std::size_t old_bytes = addresses_.note_of(address)->requested;
  if (bytes > old_bytes && bytes - old_bytes > ledger_.room()) return {.is_over_limit = true};
  const Extent old_pages = Extent::under(address, old_bytes);
  const Extent pages = Extent::under(address, bytes);
  if (!addresses_.resize(address, pages.bytes)) {
    return {relocate(address, *addresses_.note_of(address), bytes, guard)};
  }

  if (pages.bytes > old_pages.bytes) {
    const Extent added{old_pages.end(), pages.bytes - old_pages.bytes};
    if (!occupy({added, policy_.fill_for(added.bytes, false)}, guard)) return {};
  }
  change_size(*addresses_.note_of(address), bytes);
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

/// Whole frames move, if the block has at least one, and the rest is copied. Null if the copy does
/// not fit the budget.
void* LargeHeap::relocate(std::uintptr_t address, BlockNote note, std::size_t bytes, Guard& guard) {
  const Extent source = Extent::under(address, note.requested);
  const Extent movable = memory_.is_private_ram ? source.whole_frames() : Extent{address, 0};
  const std::size_t size = align_up(bytes, kPageBytes);
  const std::uintptr_t target =
      movable.bytes != 0 ? addresses_.take_to_grow(size, kFrameBytes, address % kFrameBytes, note)
                         : addresses_.take_to_grow(size, alignment_, 0, note);
  const std::size_t moved_from = movable.bytes != 0 ? movable.address - address : 0;
  std::size_t moved = 0;
  Extent head;
  const auto undo = [&] {
    if (moved != 0) {
      const Extent emptied{movable.address, moved};
      table_.mark_busy(emptied);
      table_.commit(emptied, PageSize::Small);  // a moved frame leaves its mapping, so this works
      poisoner_.unpoison(pointer_to(target + moved_from), moved);
      std::memcpy(pointer_to(emptied.address), pointer_to(target + moved_from), moved);
      poisoner_.poison(pointer_to(target + moved_from), moved);
    }
    supply_.vacate({target + moved_from, moved});
    supply_.vacate(head);
    addresses_.give_back(target, cycle());
  };
  const auto occupy_part = [&](Extent part) {
    return part.bytes == 0 || occupy({part, policy_.fill_for(part.bytes, false)}, guard);
  };
  bool fits = false;
  try {
    moved = supply_.move_busy_frames(movable, target + moved_from);
    if (occupy_part({target, moved_from})) {
      head = {target, moved_from};
      fits = occupy_part({head.end() + moved, size - moved_from - moved});
    }
  } catch (...) {
    undo();
    throw;
  }
  if (!fits) return undo(), nullptr;
  change_size(*addresses_.note_of(target), bytes);

  const std::size_t moved_until = moved_from + moved;
  {
    const Unlocked unlocked(guard);
    poisoner_.unpoison(pointer_to(target), bytes);
    std::memcpy(pointer_to(target), pointer_to(address), moved_from);
    std::memcpy(pointer_to(target + moved_until), pointer_to(address + moved_until),
                note.requested - std::min(note.requested, moved_until));
    poisoner_.poison(pointer_to(address), source.bytes);
  }
  supply_.vacate({address, moved_from});
  supply_.vacate({address + moved_until, source.bytes - moved_until});
  addresses_.give_back(address, cycle());
  follow_free(guard);
  return pointer_to(target);
}

void LargeHeap::change_size(BlockNote& note, std::size_t bytes) noexcept {
  young_.remove(note);
  ledger_.refund(note.requested);
  note = {.requested = bytes, .cycle = cycle()};
  ledger_.charge(bytes);
  young_.add(note);
}

}  // namespace tenure::detail
