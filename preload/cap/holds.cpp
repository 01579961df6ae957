#include "preload/cap/holds.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <exception>

#include "base/align.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/pins.hpp"
#include "preload/cap/shared_list.hpp"
#include "preload/core/large_blocks.hpp"
#include "swap/give_up.hpp"

namespace tenure::preload {
namespace {

struct Hold {
  detail::Extent pinned;
  HoldKind kind;
};
constinit SharedList<Hold> holds;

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

bool has_room_to_hold(std::size_t bytes, const char* call) noexcept {
  if (swapper() == nullptr) return true;
  const Condition now = follow_cap();
  const std::size_t needed = now.standing.unswappable_bytes + std::min(bytes, detail::kMaxBytes) +
                             detail::Residency::kLeastFrames * detail::kFrameBytes;
  if (needed <= process_cap->bytes()) return true;
  detail::complain(
      "tenure: {} is refused, because it would keep {} MiB more in RAM for good; "
      "that needs a cap of {} MiB or more",
      call, detail::mebibytes(bytes), detail::mebibytes(needed));
  return false;
}

detail::Extent rest_of_block(std::uintptr_t address) noexcept try {
  const WorkspaceVisit visit;
  if (!visit.is_admitted()) return swapper()->rest_of_block(address);
  const detail::InsideTenure inside;
  const std::optional<detail::MappedFile> file = mapped_file_at(address);
  detail::Extent found = file ? file->pages : detail::Extent();
  for (const detail::Extent block : workspace_blocks()) {
    if (block.contains(address)) found = block;
  }
  return found.bytes != 0 ? detail::Extent{address, found.end() - address} : found;
} catch (const std::exception&) {
  return {};
}

}  // namespace

bool hold(detail::Extent memory, const char* call, HoldKind kind) noexcept {
  if (!is_cap_on() || !may_be_swapped(detail::pointer_to(memory.address))) return true;
  const detail::InsideTenure inside;
  bool is_held = false;
  holds.for_each(
      [&](const Hold& other) { is_held |= other.kind == kind && lies_in(memory, other.pinned); });
  if (is_held) return true;
  if (!has_room_to_hold(memory.bytes, call)) return false;
  const detail::Extent pinned = pin(memory, detail::Access::Write);
  if (swapper() != nullptr) swapper()->distrust(pinned);
  return holds.add({pinned, kind}) || (unpin(pinned), false);
}

bool hold_rest_of_block(const void* address, const char* call) noexcept {
  return !may_be_swapped(address) || hold(rest_of_block(detail::address_of(address)), call);
}

bool has_holds() noexcept { return holds.size() != 0; }

void release_holds(detail::Extent block) noexcept {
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
      detail::give_up(
          "tenure: ended the process, because a mapping that it had put over a block cannot be "
          "removed; raise vm.max_map_count");
    }
    munlock(start, bytes);
    for (const int advice : {MADV_DOFORK, MADV_KEEPONFORK}) madvise(start, bytes, advice);
    unpin(held.pinned);
    return true;
  });
}

void release_locks(detail::Extent memory) noexcept {
  unpin_if([&](const Hold& held) {
    return held.kind == HoldKind::Lock && lies_in(held.pinned, memory);
  });
}

void forget_holds(detail::Extent memory) noexcept {
  unpin_if([&](const Hold& held) { return memory.contains(held.pinned.address); });
}

detail::Mutex& holds_mutex() noexcept { return holds.mutex(); }

}  // namespace tenure::preload
