#include "preload/cap/pins.hpp"

#include <algorithm>
#include <cassert>

#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"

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
  while (at < end && may_get_frames(detail::pointer_to(at))) {
    detail::FrameGate* const gate = gate_at(at);
    if (gate == nullptr) break;
    if (!gate->pin(access)) {
      assert(frame_pager() != nullptr && "only the pager closes frames");
      frame_pager()->open_pinned(at, access);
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

}  // namespace tenure::preload
