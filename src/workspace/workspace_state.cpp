#include "workspace/workspace_state.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <utility>

#include "base/align.hpp"
#include "workspace/adaptive/adaptive_placement.hpp"
#include "workspace/adaptive/heap_placement.hpp"
#include "workspace/bump/arena.hpp"
#include "workspace/bump/ring.hpp"
#include "workspace/recording/figures.hpp"
#include "workspace/recording/recorder.hpp"
#include "workspace/scope_stack.hpp"

namespace tenure::detail {

WorkspaceState::WorkspaceState(std::string workspace_name, const WorkspaceConfiguration& requested)
    : Settings(std::move(workspace_name), requested) {
  if (const auto* const bump = std::get_if<BumpOptions>(&configuration.placement)) {
    placement = bump->reset == ResetPolicy::EndOfBuffer ? make_ring(*this, cursor)
                                                        : make_arena(*this, cursor);
  } else {
    placement = configuration.debug == DebugMode::Disabled ? make_adaptive_placement(*this)
                                                           : make_heap_placement(*this);
  }
}

std::size_t WorkspaceState::lane_for_request(std::size_t bytes) const {
  const std::size_t* const lane = ScopeStack::lane_in(*this);
  if (std::holds_alternative<BumpOptions>(configuration.placement)) {
    if (lane == nullptr) {
      throw ScopeError(describe("a bump workspace is not open on this thread; enter() it first"));
    }
    if (configuration.context->type() == DeviceType::Gpu && Stream::current() != Stream()) {
      throw ScopeError(describe(
          "a bump workspace on a GPU serves only the default stream; use an adaptive one"));
    }
  }
  if (bytes > kMaxBytes) {
    throw OutOfMemory(describe(fmt::format(
        "cannot allocate {} bytes ({}), which no machine has; check that the size is not negative",
        bytes, format_bytes(bytes))));
  }
  return lane != nullptr ? *lane : kNoLane;
}

void WorkspaceState::leave_and_record(std::size_t lane) const noexcept {
  CycleFigures figures = figures_of(*this, placement->stats());  // while a bump has its blocks
  placement->leave(lane);
  figures.peak_bytes = placement->stats().last_cycle_bytes;
  recorder->end_cycle(figures);
}

}  // namespace tenure::detail
