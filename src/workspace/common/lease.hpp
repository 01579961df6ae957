#pragma once

#include <tenure/base/call_site.hpp>
#include <tenure/device/context.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

namespace tenure::detail {

struct WorkspaceState;

/// One cycle of a bump workspace, as its blocks remember it.
struct Generation {
  std::string workspace_name;
  std::size_t cycle = 0;
  CallSite entered;
  std::atomic<bool> has_ended = false;
};

/// Told when a block's last handle goes.
class LeaseObserver {
 public:
  virtual void released(std::size_t bytes) noexcept = 0;

 protected:
  ~LeaseObserver() = default;
};

/// A block with counted ownership, for arrays. A subclass frees it on destruction, if need be.
class Lease {
 public:
  Lease() = default;
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  virtual ~Lease() {
    if (observer) observer->released(bytes);
  }

  [[nodiscard]] bool is_stale() const noexcept {
    return generation && generation->has_ended.load(std::memory_order_acquire);
  }

  /// Throws ScopeError, which says that `description` is stale, why, and what to do.
  [[noreturn]] void throw_stale(const std::string& description) const;

  std::byte* data = nullptr;
  std::size_t bytes = 0;
  Context context;
  CallSite made;
  bool is_attached = false;
  std::weak_ptr<WorkspaceState> workspace;
  std::shared_ptr<const Generation> generation;  ///< null unless it dies with a scope
  std::shared_ptr<LeaseObserver> observer;
  std::shared_ptr<Lease> keeper;  ///< null unless it can be paged: a PagedLease
};

}  // namespace tenure::detail
