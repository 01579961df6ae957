#pragma once

#include <tenure/workspace/workspace.hpp>

#include <atomic>
#include <memory>
#include <string>

#include "workspace/common/placement.hpp"
#include "workspace/common/registry.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// A workspace behind its handle. Open scopes keep it alive after the handle has gone.
struct WorkspaceState : Settings, std::enable_shared_from_this<WorkspaceState> {
  WorkspaceState(std::string workspace_name, const WorkspaceConfiguration& requested);

  static WorkspaceState& of(const Workspace& workspace) noexcept { return *workspace.state_; }

  /// Checks that this thread may make the request now, raises its alignment to the configured one,
  /// and says whether it is in a cycle.
  [[nodiscard]] Request checked(const Request& request) const;
  /// Takes a request as the user made it. Null for zero bytes.
  [[nodiscard]] void* allocate(const Request& request) const;

  /// Ends this thread's cycle.
  void leave(std::size_t entry) const noexcept {
    recorder ? leave_and_record(entry) : placement->leave(entry);
  }
  void leave_and_record(std::size_t entry) const noexcept;

  std::atomic<Workspace*> handle = nullptr;
  BumpCursor cursor;
  std::unique_ptr<Placement> placement;
  Registration registration;
};

}  // namespace tenure::detail
