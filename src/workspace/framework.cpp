#include <tenure/workspace/framework.hpp>

#include <atomic>
#include <memory>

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
  // A framework would copy from pinned memory in the background, and free it without saying so.
  const DeviceType type = workspace->configuration.context->type();
  if (type != DeviceType::Cpu && type != DeviceType::CpuShared) return nullptr;
  constexpr std::size_t kFrameworkAlignment = 64;
  return workspace->allocate({.bytes = request.bytes,
                              .alignment = kFrameworkAlignment,
                              .is_zeroed = request.is_zeroed,
                              .wants_huge_pages = request.wants_huge_pages,
                              .before_paging = request.before_paging});
}

void serve_all_threads(const Workspace& workspace) {
  process_workspace = new std::shared_ptr(WorkspaceState::of(workspace).shared_from_this());
}

}  // namespace tenure::detail
