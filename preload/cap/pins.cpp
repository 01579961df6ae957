#include "preload/cap/pins.hpp"

#include <algorithm>

#include "preload/cap/handover.hpp"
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
    if (!gate->pin(access)) swapper()->open_pinned(at, access);
    at = std::min(detail::align_down(at, detail::kFrameBytes) + detail::kFrameBytes, end);
  }
  return {memory.address, at - memory.address};
}

void unpin(detail::Extent pinned) noexcept {
  pinned.for_each_frame([](std::uintptr_t frame) { detail::FrameGate::find(frame)->unpin(); });
}

bool has_handed_over() noexcept { return swapper() != nullptr; }

}  // namespace tenure::preload
