#include <tenure/base/bytes.hpp>
#include <tenure/workspace/workspace.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/align.hpp"
#include "device/stream_order.hpp"
#include "workspace/adaptive/adaptive_placement.hpp"
#include "workspace/adaptive/heap_placement.hpp"
#include "workspace/bump/arena.hpp"
#include "workspace/bump/ring.hpp"
#include "workspace/census.hpp"
#include "workspace/owner.hpp"
#include "workspace/recording/figures.hpp"
#include "workspace/recording/recorder.hpp"
#include "workspace/scope_stack.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure {
namespace detail {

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
    throw OutOfMemory(describe(
        fmt::format("cannot allocate {} bytes ({}), which no machine has; was the size negative?",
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

}  // namespace detail

using detail::ScopeStack;

Workspace::Workspace() : Workspace("default") {}

Workspace::Workspace(std::string name, const WorkspaceConfiguration& configuration)
    : state_(std::make_shared<detail::WorkspaceState>(std::move(name), configuration)),
      cursor_(&state_->cursor) {
  state_->handle = this;
  detail::add_to_census(state_);
}

Workspace::Workspace(Workspace&& other) noexcept { *this = std::move(other); }

Workspace& Workspace::operator=(Workspace&& other) noexcept {
  if (this == &other) return *this;
  if (state_) state_->handle = nullptr;
  state_ = std::move(other.state_);
  cursor_ = std::exchange(other.cursor_, nullptr);
  if (state_) state_->handle = this;
  return *this;
}

Workspace::~Workspace() {
  if (state_) state_->handle = nullptr;
}

Workspace* Workspace::current() noexcept {
  const detail::WorkspaceState* const state = ScopeStack::current();
  return state != nullptr ? state->handle.load() : nullptr;
}

Scope Workspace::enter(CallSite site) { return ScopeStack::enter(*state_, site); }

Scope Workspace::borrow() {
  (void)state_->lane_for_request(0);
  return ScopeStack::lend(state_.get());
}

void* Workspace::allocate(std::size_t bytes, std::size_t alignment) {
  if (alignment != 1) state_->check_alignment(alignment);
  const std::size_t lane = state_->lane_for_request(bytes);
  if (bytes == 0) return nullptr;
  return state_->placement->allocate(bytes, std::max(alignment, state_->configuration.alignment),
                                     lane);
}

void Workspace::deallocate(void* block) { tenure::deallocate(block); }

void Workspace::initialize() { state_->placement->initialize(); }

void Workspace::trim() noexcept { state_->placement->trim(); }

WorkspaceStats Workspace::stats() const { return state_->placement->stats(); }

Summary Workspace::summary() const {
  return detail::summary_of(*state_, stats(), state_->placement->heap_watch());
}

Trace Workspace::trace() const {
  if (!state_->recorder) {
    throw ScopeError(state_->describe(
        "it has kept no trace, because recording takes time; make it with `record` set to true"));
  }
  const CycleFigures now = summary().now;
  Trace trace = state_->recorder->trace(now);
  if (!trace.figures.empty()) trace.figures.back().warm_heap_bytes = now.warm_heap_bytes;
  return trace;
}

const std::string& Workspace::name() const noexcept { return state_->name; }

const WorkspaceConfiguration& Workspace::configuration() const noexcept {
  return state_->configuration;
}

bool Workspace::is_open() const noexcept { return ScopeStack::lane_in(*state_) != nullptr; }

void deallocate(void* block) {
  if (block == nullptr) return;
  detail::Owner* const owner = detail::owner_of(block);
  if (owner != nullptr && owner->take_back(block)) return;
  throw std::invalid_argument(fmt::format(
      "cannot free {}, which is not a live block of any workspace; free each block once, by the "
      "address that allocate returned",
      block));
}

void record_stream(const void* address, Stream stream) {
  const detail::Owner* const owner = detail::owner_of(address);
  if (owner == &detail::scoped_owner()) {
    throw ScopeError(
        "a bump block dies with its scope, whatever a stream has queued; use an adaptive "
        "workspace");
  }
  detail::StreamOrder* const order = owner != nullptr ? owner->stream_order() : nullptr;
  if (order != nullptr) order->add_use(address, stream);
}

bool owns(const void* address) noexcept { return detail::owner_of(address) != nullptr; }

}  // namespace tenure
