#include "workspace/workspace_state.hpp"

#include <algorithm>
#include <utility>

#include "base/align.hpp"
#include "workspace/adaptive/adaptive_placement.hpp"
#include "workspace/adaptive/debug_placement.hpp"
#include "workspace/adaptive/gpu_placement.hpp"
#include "workspace/bump/arena.hpp"
#include "workspace/bump/ring.hpp"
#include "workspace/figures.hpp"
#include "workspace/recording/recorder.hpp"
#include "workspace/scope_stack.hpp"

namespace tenure::detail {

namespace {

std::unique_ptr<Placement> make_placement(const Settings& settings, BumpCursor& cursor) {
  const WorkspaceConfiguration& configuration = settings.configuration;
  if (const auto* const bump = std::get_if<BumpOptions>(&configuration.placement)) {
    return bump->reset == ResetPolicy::EndOfBuffer ? make_ring(settings, cursor)
                                                   : make_arena(settings, cursor);
  }
  if (configuration.debug != DebugMode::Disabled) return make_debug_placement(settings);
  return configuration.context->type() == DeviceType::Gpu ? make_gpu_placement(settings)
                                                          : make_adaptive_placement(settings);
}

[[gnu::noinline]] void check_bump_request(const Settings& settings, bool is_in_cycle) {
  if (!is_in_cycle) {
    throw ScopeError(
        settings.describe("a bump workspace is not open on this thread; enter() it first"));
  }
  if (settings.configuration.context->type() == DeviceType::Gpu && Stream::current() != Stream()) {
    throw ScopeError(settings.describe(
        "a bump workspace on a GPU serves only the default stream; use an adaptive one"));
  }
}

}  // namespace

WorkspaceState::WorkspaceState(std::string workspace_name, const WorkspaceConfiguration& requested)
    : Settings(std::move(workspace_name), requested),
      placement(make_placement(*this, cursor)),
      registration(*placement, *configuration.context) {}

Request WorkspaceState::checked(const Request& request) const {
  const bool is_in_cycle = ScopeStack::entry_in(*this) != nullptr;
  if (std::holds_alternative<BumpOptions>(configuration.placement))
    check_bump_request(*this, is_in_cycle);
  if (request.bytes > kMaxBytes) throw_beyond_any_machine(request.bytes);
  // A plain copy would read in wide loads what has just been written, which stalls the processor.
  return {.bytes = request.bytes,
          .alignment = std::max(request.alignment, configuration.alignment),
          .is_zeroed = request.is_zeroed,
          .wants_huge_pages = request.wants_huge_pages,
          .is_in_cycle = is_in_cycle,
          .before_paging = request.before_paging};
}

[[gnu::flatten]] void* WorkspaceState::allocate(const Request& request) const {
  if (request.alignment != 1) check_alignment(request.alignment);
  const Request whole = checked(request);
  return whole.bytes != 0 ? placement->allocate(whole) : nullptr;
}

void WorkspaceState::leave_and_record(std::size_t entry) const noexcept {
  CycleFigures figures = figures_of(*this, placement->stats());  // while a bump has its blocks
  placement->leave(entry);
  figures.peak_bytes = placement->stats().last_cycle_bytes;
  recorder->end_cycle(figures);
}

}  // namespace tenure::detail
