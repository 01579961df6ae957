#pragma once

// What Tenure's own adapters for frameworks need. None of it is promised to other programs.

#include <tenure/base/api.h>
#include <tenure/workspace/driver_usage.hpp>
#include <tenure/workspace/workspace.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

namespace tenure::detail {

struct FrameworkRequest {
  std::size_t bytes = 0;
  bool is_zeroed = false;
  /// Whether the block is known to be filled, or the framework's own allocator would ask the
  /// kernel for huge pages.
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

/// Makes this the process's workspace, or with null has the process do without one. It is kept
/// alive for good, because another thread may be in the middle of a request.
TENURE_API void serve_all_threads(const Workspace* workspace);

/// Has the account count the heap's growth from the end of this cycle, so that what the program has
/// just loaded is not taken for a leak.
TENURE_API void restart_heap_watch(const Workspace& workspace);

/// Lets the account name oneDNN's caches if the heap grows.
TENURE_API void note_onednn() noexcept;

[[nodiscard]] TENURE_API DriverUsage driver_usage(const Workspace& workspace);

/// For a framework that is tied to one workspace, whichever is current. It keeps that alive.
class TENURE_API FrameworkWorkspace {
 public:
  /// Throws std::invalid_argument unless the workspace is adaptive, and on the CPU.
  explicit FrameworkWorkspace(const Workspace& workspace);

  [[nodiscard]] void* allocate(const FrameworkRequest& request) const;
  [[nodiscard]] const std::string& name() const noexcept;

  friend bool operator==(const FrameworkWorkspace&, const FrameworkWorkspace&) = default;

 private:
  std::shared_ptr<const WorkspaceState> state_;
};

/// The library behind `tenure run` exports such a function as `tenure_detail_process_stats`. It
/// returns false if it does not serve the process, or if it is of a release whose statistics have
/// another size.
using ReadProcessStats = bool(WorkspaceStats* stats, std::size_t stats_bytes) noexcept;

}  // namespace tenure::detail
