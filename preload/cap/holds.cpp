#include "preload/cap/holds.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <exception>

#include "base/align.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/pins.hpp"
#include "preload/cap/shared_list.hpp"
#include "preload/core/large_blocks.hpp"

namespace tenure::preload {
namespace {

struct Hold {
  detail::Extent pinned;
  HoldKind kind;
};
constinit SharedList<Hold> holds(detail::LockRank::Holds);

bool lies_in(detail::Extent inner, detail::Extent outer) noexcept {
  return outer.overlap(inner).bytes == inner.bytes;
}

template <class Predicate>
void unpin_if(Predicate ends) noexcept {
  holds.remove_if([&](const Hold& held) {
    if (!ends(held)) return false;
    unpin(held.pinned);
    return true;
  });
}

bool needs_hold(detail::Extent memory, HoldKind kind) noexcept {
  if (!is_cap_on() || memory.bytes == 0 || !may_be_swapped(detail::pointer_to(memory.address)))
    return false;
  bool is_held = false;
  holds.for_each(
      [&](const Hold& other) { is_held |= other.kind == kind && lies_in(memory, other.pinned); });
  return !is_held;
}

}  // namespace

detail::Extent block_at(std::uintptr_t address) noexcept try {
  if (!is_cap_on() || !may_be_swapped(detail::pointer_to(address))) return {};
  const WorkspaceVisit visit;
  if (!visit.is_admitted()) return swapper()->block_at(address);
  const detail::InsideTenure inside;
  const std::optional<detail::MappedFile> file = mapped_file_at(address);
  detail::Extent found = file ? file->pages : detail::Extent();
  for (const detail::Extent block : workspace_blocks()) {
    if (block.contains(address)) found = block;
  }
  return found;
} catch (const std::exception&) {
  return {};
}

void hold(detail::Extent memory, HoldKind kind) noexcept {
  if (!needs_hold(memory, kind)) return;
  const detail::InsideTenure inside;
  const detail::Extent pinned = pin(memory, detail::Access::Write);
  if (swapper() != nullptr) swapper()->distrust(pinned);
  (void)holds.add({pinned, kind});  // without a record, the pin stays for good
}

void hold_buffer(detail::Extent memory) noexcept {
  if (!needs_hold(memory, HoldKind::ForLife)) return;
  const detail::Extent wider = block_at(memory.address).overlap(memory.touched_frames());
  hold(lies_in(memory, wider) ? wider : memory);
}

bool has_holds() noexcept { return holds.size() != 0; }

bool release_holds(detail::Extent block) noexcept {
  bool is_as_it_was = true;
  const std::size_t page_bytes = detail::kernel_page_bytes();
  // A program rounds the start of a block down to a page before it locks or protects it.
  const std::uintptr_t first = detail::align_down(block.address, page_bytes);
  const std::uintptr_t last_page = detail::align_down(block.end(), page_bytes);
  holds.remove_if([&](const Hold& held) {
    if (!detail::Extent{first, block.end() - first}.contains(held.pinned.address)) return false;
    if (held.pinned.end() <= block.address) return false;
    // So a hold that goes on from a last page which the block does not fill is the next block's.
    if (held.pinned.address == last_page && held.pinned.bytes > page_bytes) return false;
    // These would otherwise stay with the memory, and pass to whichever block got it next.
    std::byte* const start =
        detail::pointer_to(detail::align_down(held.pinned.address, page_bytes));
    const std::size_t bytes = held.pinned.end() - detail::address_of(start);
    if (held.kind == HoldKind::Protection) mprotect(start, bytes, PROT_READ | PROT_WRITE);
    if (held.kind == HoldKind::Overlay &&
        mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED) {
      return is_as_it_was = false;
    }
    munlock(start, bytes);
    for (const int advice : {MADV_DOFORK, MADV_KEEPONFORK}) madvise(start, bytes, advice);
    unpin(held.pinned);
    return true;
  });
  return is_as_it_was;
}

void release_locks(detail::Extent memory) noexcept {
  unpin_if([&](const Hold& held) {
    return held.kind == HoldKind::Lock && lies_in(held.pinned, memory);
  });
}

void forget_holds(detail::Extent memory) noexcept {
  unpin_if([&](const Hold& held) { return memory.contains(held.pinned.address); });
}

void keep_only_held_pins() noexcept {
  detail::FrameGate::clear_all_pins();
  holds.for_each([](const Hold& held) {
    held.pinned.for_each_frame([](std::uintptr_t frame) {
      [[maybe_unused]] const bool is_open =
          detail::FrameGate::find(frame)->pin(detail::Access::Read);
      assert(is_open);
    });
  });
}

detail::RankedMutex& holds_mutex() noexcept { return holds.mutex(); }

}  // namespace tenure::preload
