#include "preload/cap/pins.hpp"

#include <algorithm>
#include <cassert>

#include "preload/cap/handover.hpp"
#include "preload/cap/unseen_access.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

detail::FrameGate* gate_at(std::uintptr_t address) noexcept {
  if (detail::FrameGate* const gate = detail::FrameGate::find(address)) return gate;
  const detail::InsideTenure inside;
  return detail::FrameGate::make(address);
}

}  // namespace

detail::Extent pin(detail::Extent memory, detail::Access access) noexcept {
  const std::uintptr_t end = memory.address + std::min(memory.bytes, detail::kMaxBytes);
  std::uintptr_t at = memory.address;
  while (at < end && may_be_swapped(detail::pointer_to(at))) {
    detail::FrameGate* const gate = gate_at(at);
    if (gate == nullptr) break;
    if (!gate->pin(access)) {
      assert(swapper() != nullptr && "only the swapper closes frames");
      swapper()->open_pinned(at, access);
    }
    at = std::min(detail::align_down(at, detail::kFrameBytes) + detail::kFrameBytes, end);
  }
  return {memory.address, at - memory.address};
}

void unpin(detail::Extent pinned) noexcept {
  pinned.for_each_frame([](std::uintptr_t frame) {
    assert(detail::FrameGate::find(frame) != nullptr);
    detail::FrameGate::find(frame)->unpin();
  });
}

bool is_paging() noexcept { return swapper() != nullptr && !swapper()->has_stopped(); }

bool is_small_enough_to_pin(std::size_t bytes) noexcept {
  return bytes <= process_cap->bytes() / 8;
}

int make_scratch_file() noexcept { return swapper()->make_scratch_file(); }

void stop_paging(const char* reason) noexcept {
  if (!is_cap_on()) return;
  const detail::Uninterrupted uninterrupted;
  process_cap->note_obstacle(reason);
  rule_out_handover();
  if (swapper() != nullptr) swapper()->stop_paging();
}

void stop_paging_if_unsafe() noexcept {
  if (!is_paging()) return;  // the handover will look for itself
  const detail::Uninterrupted uninterrupted;
  if (const char* const reason = find_unseen_access(Search::Thorough)) stop_paging(reason);
}

}  // namespace tenure::preload
