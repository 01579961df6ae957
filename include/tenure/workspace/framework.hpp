#pragma once

// What Tenure's own adapters for frameworks need. None of it is promised to other programs.

#include <tenure/base/api.h>
#include <tenure/workspace/workspace.hpp>

#include <cstddef>
#include <functional>

namespace tenure::detail {

struct FrameworkRequest {
  std::size_t bytes = 0;
  bool is_zeroed = false;
  /// Whether the framework's own allocator would ask the kernel for huge pages.
  bool wants_huge_pages = false;
  /// If set, it is called before a request that does not fit the budget waits for the disk.
  const std::function<void()>* before_paging = nullptr;
};

/// The configuration of the workspace that serves this thread's frameworks, or null: the current
/// one, or the process's if no scope is open. It stays valid until a scope opens or closes here.
[[nodiscard]] TENURE_API const WorkspaceConfiguration* framework_configuration() noexcept;

/// As `tenure_allocate_current`, but it throws. It is safe while another thread destroys the
/// Workspace, because a scope keeps all that it needs alive.
[[nodiscard]] TENURE_API void* allocate_for_framework(const FrameworkRequest& request);

/// Makes this the process's workspace, for good.
TENURE_API void serve_all_threads(const Workspace& workspace);

}  // namespace tenure::detail
