#include "preload/cap/long_pins.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <exception>

#include "base/align.hpp"
#include "os/direct_mapping.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/pins.hpp"
#include "preload/cap/shared_list.hpp"
#include "preload/core/large_blocks.hpp"

namespace tenure::preload {
namespace {

struct LongPin {
  detail::Extent memory;
  detail::Extent pinned;
  LongPinKind kind;
};
constinit SharedList<LongPin> long_pins(detail::LockRank::LongPins);
constinit std::atomic<std::size_t> long_pins_on_blocks = 0;
/// There was no memory for its record, so its pin stays for good, and nothing may be frozen.
constinit std::atomic<bool> has_lost_a_long_pin = false;

bool lies_in(detail::Extent inner, detail::Extent outer) noexcept {
  return outer.overlap(inner).bytes == inner.bytes;
}

bool keeps_pages(LongPinKind kind) noexcept {
  return kind == LongPinKind::Kernel || kind == LongPinKind::Lock;
}

void end_long_pin(const LongPin& held) noexcept {
  unpin(held.pinned);
  long_pins_on_blocks -= held.pinned.bytes != 0 ? 1 : 0;
}

template <class Predicate>
void end_long_pins_if(Predicate ends) noexcept {
  long_pins.remove_if(
      [&](const LongPin& held) { return ends(held) && (end_long_pin(held), true); });
}

detail::Extent pin_for_good(detail::Extent memory) noexcept {
  const detail::Extent pinned = pin(memory, detail::Access::Write);
  if (has_frames()) frame_pager()->distrust(pinned);
  long_pins_on_blocks += pinned.bytes != 0 ? 1 : 0;
  return pinned;
}

void record_long_pin(const LongPin& held) noexcept {
  if (!long_pins.add(held)) has_lost_a_long_pin = true;
}

/// Libraries that start before ours make such calls too.
bool needs_long_pin(detail::Extent memory, LongPinKind kind) noexcept {
  if (memory.bytes == 0 || detail::may_hold_locks ||
      !(keeps_pages(kind) || kind == LongPinKind::Undumped ||
        may_get_frames(detail::pointer_to(memory.address))))
    return false;
  bool is_held = false;
  long_pins.for_each([&](const LongPin& other) {
    is_held |= other.kind == kind && lies_in(memory, other.memory);
  });
  return !is_held;
}

}  // namespace

detail::Extent block_at(std::uintptr_t address) noexcept try {
  if (!is_cap_on() || detail::may_hold_locks || detail::frame_owners.at(address) == nullptr)
    return {};
  const detail::InsideTenure inside;
  for (const detail::Extent block : workspace_blocks()) {
    if (block.contains(address)) return block;
  }
  return {};
} catch (const std::exception&) {
  return {};
}

void pin_for_long(detail::Extent memory, LongPinKind kind) noexcept {
  memory.bytes = std::min(memory.bytes, detail::kMaxBytes);
  if (needs_long_pin(memory, kind)) record_long_pin({memory, pin_for_good(memory), kind});
}

void pin_buffer_for_long(detail::Extent memory, LongPinKind kind) noexcept {
  constexpr std::size_t kGranule = std::size_t{64} << 10;
  memory.bytes = std::min(memory.bytes, detail::kMaxBytes);
  if (!needs_long_pin(memory, kind)) return;
  const std::uintptr_t first = detail::align_down(memory.address, kGranule);
  const detail::Extent wider =
      may_get_frames(detail::pointer_to(memory.address))
          ? block_at(memory.address).overlap(memory.touched_frames())
          : detail::Extent{first, detail::align_up(memory.end(), kGranule) - first};
  pin_for_long(lies_in(memory, wider) ? wider : memory, kind);
}

void pin_as_anonymous(detail::Extent memory) noexcept {
  memory.bytes = std::min(memory.bytes, detail::kMaxBytes);
  if (!is_cap_on()) return pin_for_long(memory, LongPinKind::Kernel);
  if (!needs_long_pin(memory, LongPinKind::Kernel)) return;
  const LongPin held{memory, pin_for_good(memory), LongPinKind::Kernel};
  const detail::Uninterrupted uninterrupted;
  const auto record = [&] { record_long_pin(held); };
  process_cap->governor().thaw(detail::touched_pages(memory), std::ref(record));
}

bool has_long_pins_on_blocks() noexcept {
  return long_pins_on_blocks.load(std::memory_order_relaxed) != 0;
}

bool has_long_pin_in(detail::Extent memory) noexcept {
  bool is_found = false;
  long_pins.for_each(
      [&](const LongPin& held) { is_found |= held.memory.overlap(memory).bytes != 0; });
  return is_found;
}

bool release_long_pins(detail::Extent block) noexcept {
  bool is_as_it_was = true;
  const std::size_t page_bytes = detail::kernel_page_bytes();
  // A program rounds the start of a block down to a page before it locks or protects it.
  const std::uintptr_t first = detail::align_down(block.address, page_bytes);
  const std::uintptr_t last_page = detail::align_down(block.end(), page_bytes);
  long_pins.remove_if([&](const LongPin& held) {
    if (!detail::Extent{first, block.end() - first}.contains(held.pinned.address)) return false;
    if (held.pinned.bytes == 0 || held.pinned.end() <= block.address) return false;
    // So a pin that goes on from a last page which the block does not fill is the next block's.
    if (held.pinned.address == last_page && held.pinned.bytes > page_bytes) return false;
    // These would otherwise stay with the memory, and pass to whichever block got it next.
    std::byte* const start =
        detail::pointer_to(detail::align_down(held.pinned.address, page_bytes));
    const std::size_t bytes = held.pinned.end() - detail::address_of(start);
    if (held.kind == LongPinKind::Protection) mprotect(start, bytes, PROT_READ | PROT_WRITE);
    if (held.kind == LongPinKind::Overlay &&
        mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED) {
      return is_as_it_was = false;
    }
    munlock(start, bytes);
    for (const int advice : {MADV_DOFORK, MADV_KEEPONFORK, MADV_DODUMP})
      madvise(start, bytes, advice);
    end_long_pin(held);
    return true;
  });
  return is_as_it_was;
}

void release_long_pins_of(LongPinKind kind, detail::Extent memory) noexcept {
  end_long_pins_if(
      [&](const LongPin& held) { return held.kind == kind && lies_in(held.memory, memory); });
}

void forget_long_pins(detail::Extent pages) noexcept {
  end_long_pins_if([&](const LongPin& held) { return lies_in(held.memory, pages); });
}

void move_long_pins(detail::Extent source, detail::Extent target) noexcept {
  bool is_held = false;
  long_pins.for_each([&](const LongPin& held) {
    is_held |= held.kind == LongPinKind::Kernel && held.memory.overlap(source).bytes != 0;
  });
  if (!is_held) return;
  if (source.address == target.address) forget_long_pins(source);
  record_long_pin({target, {}, LongPinKind::Kernel});
}

void list_long_pins(detail::OwnVector<detail::Extent>& held) {
  detail::reserve_amply(held, held.size() + long_pins.size() + 1);
  if (has_lost_a_long_pin) held.push_back({0, detail::kMaxBytes});
  for (const LongPin& one : long_pins.items()) {
    if (keeps_pages(one.kind)) held.push_back(one.memory);
  }
}

void renew_advice() noexcept {
  for (const LongPin& one : long_pins.items()) {
    if (one.kind == LongPinKind::Undumped) detail::advise(one.memory, MADV_DONTDUMP);
  }
}

void keep_only_long_pins() noexcept {
  detail::FrameGate::clear_all_pins();
  long_pins.for_each([](const LongPin& held) {
    held.pinned.for_each_frame([](std::uintptr_t frame) {
      [[maybe_unused]] const bool is_open =
          detail::FrameGate::find(frame)->pin(detail::Access::Read);
      assert(is_open);
    });
  });
}

detail::RankedMutex& long_pins_mutex() noexcept { return long_pins.mutex(); }

}  // namespace tenure::preload
