#include <tenure/workspace/framework.hpp>

#include <malloc.h>

#include <atomic>
#include <memory>
#include <stdexcept>

#include "workspace/common/heap_trim.hpp"
#include "workspace/scope_stack.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure::detail {
namespace {

/// What it points to is never destroyed, because threads allocate during exit.
constinit std::atomic<const std::shared_ptr<WorkspaceState>*> process_workspace = nullptr;

const WorkspaceState* serving_workspace() noexcept {
  if (!ScopeStack::is_empty()) return ScopeStack::current();
  const auto* const shared = process_workspace.load(std::memory_order_acquire);
  return shared != nullptr ? shared->get() : nullptr;
}

/// A framework would copy from pinned memory in the background, and free it without saying so.
bool suits_cpu_frameworks(const WorkspaceState& workspace) noexcept {
  const DeviceType type = workspace.configuration.context->type();
  return type == DeviceType::Cpu || type == DeviceType::CpuShared;
}

void* allocate_as_framework(const WorkspaceState& workspace, const FrameworkRequest& request) {
  constexpr std::size_t kFrameworkAlignment = 64;
  return workspace.allocate({.bytes = request.bytes,
                             .alignment = kFrameworkAlignment,
                             .is_zeroed = request.is_zeroed,
                             .wants_huge_pages = request.wants_huge_pages,
                             .before_paging = request.before_paging});
}

}  // namespace

const WorkspaceConfiguration* framework_configuration() noexcept {
  const WorkspaceState* const workspace = serving_workspace();
  return workspace != nullptr ? &workspace->configuration : nullptr;
}

void* allocate_for_framework(const FrameworkRequest& request) {
  const WorkspaceState* const workspace = serving_workspace();
  if (workspace == nullptr) return nullptr;
  if (std::holds_alternative<BumpOptions>(workspace->configuration.placement)) {
    throw ScopeError("workspace '" + workspace->name +
                     "' is a bump workspace, whose blocks would die while a framework still holds "
                     "them; use an adaptive one, or scope_out()");
  }
  return suits_cpu_frameworks(*workspace) ? allocate_as_framework(*workspace, request) : nullptr;
}

void serve_all_threads(const Workspace* workspace) {
  process_workspace = workspace != nullptr
                          ? new std::shared_ptr(WorkspaceState::of(*workspace).shared_from_this())
                          : nullptr;
}

void restart_heap_watch(const Workspace& workspace) {
  WorkspaceState::of(workspace).placement->restart_heap_watch();
}

DriverUsage driver_usage(const Workspace& workspace) {
  return WorkspaceState::of(workspace).placement->driver_usage();
}

FrameworkWorkspace::FrameworkWorkspace(const Workspace& workspace)
    : state_(WorkspaceState::of(workspace).shared_from_this()) {
  if (std::holds_alternative<BumpOptions>(state_->configuration.placement)) {
    throw std::invalid_argument(state_->describe(
        "a bump workspace's blocks would die while a framework still holds them; use an adaptive "
        "one"));
  }
  if (!suits_cpu_frameworks(*state_)) {
    throw std::invalid_argument(
        state_->describe("it cannot serve a framework's CPU memory; make it with a `cpu` context"));
  }
}

void* FrameworkWorkspace::allocate(const FrameworkRequest& request) const {
  void* const block = allocate_as_framework(*state_, request);
  // Loading a model leaves the heap full of holes, which its tensors would have filled.
  trim_heap_if_workspaces_have_grown([] { malloc_trim(0); });
  return block;
}

const std::string& FrameworkWorkspace::name() const noexcept { return state_->name; }

}  // namespace tenure::detail
