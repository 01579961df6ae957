#include <tenure/workspace/workspace.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "device/stream_order.hpp"
#include "workspace/common/owner.hpp"
#include "workspace/common/registry.hpp"
#include "workspace/figures.hpp"
#include "workspace/recording/recorder.hpp"
#include "workspace/scope_stack.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure {

using detail::ScopeStack;

Workspace::Workspace() : Workspace("default") {}

Workspace::Workspace(std::string name, const WorkspaceConfiguration& configuration)
    : state_(std::make_shared<detail::WorkspaceState>(std::move(name), configuration)),
      cursor_(&state_->cursor) {
  state_->handle = this;
  detail::Registration::offer_blocks_for_sharing();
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
  (void)state_->checked({});
  return ScopeStack::lend(state_.get());
}

void* Workspace::allocate(std::size_t bytes, std::size_t alignment) {
  return state_->allocate({bytes, alignment});
}

void* Workspace::allocate_zeroed(std::size_t bytes, std::size_t alignment) {
  return state_->allocate({.bytes = bytes, .alignment = alignment, .is_zeroed = true});
}

void Workspace::deallocate(void* block) { tenure::deallocate(block); }

void Workspace::initialize() { state_->placement->initialize(); }

void Workspace::trim() noexcept { state_->placement->trim(); }

WorkspaceStats Workspace::stats() const { return state_->placement->stats(); }

Summary Workspace::summary() const { return detail::summary_of(*state_, *state_->placement); }

Trace Workspace::trace() const {
  if (!state_->recorder) {
    throw ScopeError(state_->describe(
        "it has kept no trace, because recording takes time; make it with `record` set to true"));
  }
  CycleFigures now = summary().now;
  Trace trace = state_->recorder->trace(now);
  if (trace.figures.empty()) return trace;
  const std::size_t peak_bytes =
      std::min(stats().peak_live_bytes, now.budget_bytes != 0 ? now.budget_bytes : SIZE_MAX);
  state_->recorder->outside().complete(
      now, state_->is_from_driver ? 0 : std::max(peak_bytes, now.resident_bytes));
  // The first three come from the summary, so that a page says of the heap what the short account
  // does.
  for (const auto field : {&CycleFigures::warm_heap_bytes, &CycleFigures::shapes_vary,
                           &CycleFigures::uses_onednn, &CycleFigures::child_processes,
                           &CycleFigures::child_bytes, &CycleFigures::outside_growth_bytes}) {
    trace.figures.back().*field = now.*field;
  }
  return trace;
}

const std::string& Workspace::name() const noexcept { return state_->name; }

const WorkspaceConfiguration& Workspace::configuration() const noexcept {
  return state_->configuration;
}

bool Workspace::is_open() const noexcept { return ScopeStack::entry_in(*state_) != nullptr; }

void deallocate(void* block) {
  if (detail::try_free(block)) return;
  throw std::invalid_argument(fmt::format(
      "cannot free {}, which is not a live block of any workspace; free each block once, by the "
      "address that allocate returned",
      block));
}

void* reallocate(void* block, std::size_t bytes) {
  if (block == nullptr) {
    const detail::WorkspaceState* const current = ScopeStack::current();
    if (current != nullptr) return current->allocate({bytes});
    throw ScopeError(
        "cannot reallocate a null block, because no workspace is current; enter() one, or call its "
        "allocate()");
  }
  detail::Owner* const owner = detail::owner_of(block);
  if (owner != nullptr && bytes != 0) {
    if (void* const resized = owner->reallocate(block, bytes)) return resized;
  } else if (owner != nullptr && owner->size_of(block) != 0 && owner->take_back(block)) {
    return nullptr;
  }
  throw std::invalid_argument(fmt::format(
      "cannot reallocate {}, which is not a live block of an adaptive workspace; pass the address "
      "that allocate or reallocate last returned, and copy a bump block yourself",
      block));
}

std::size_t block_size(const void* block) noexcept {
  detail::Owner* const owner = detail::owner_of(block);
  return owner != nullptr ? owner->size_of(block) : 0;
}

void record_stream(const void* address, Stream stream) {
  detail::Owner* const owner = detail::owner_of(address);
  if (owner == &detail::scoped_owner()) {
    throw ScopeError(
        "a bump block dies with its scope, whatever a stream has queued; use an adaptive "
        "workspace");
  }
  detail::StreamOrder* const order = owner != nullptr ? owner->stream_order() : nullptr;
  if (order != nullptr) order->add_use(address, stream);
}

void empty_cache(Context context) { detail::Registration::trim_all(context); }

bool owns(const void* address) noexcept { return detail::owner_of(address) != nullptr; }

}  // namespace tenure
