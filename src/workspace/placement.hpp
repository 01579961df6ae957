#pragma once

#include <tenure/base/call_site.hpp>
#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "workspace/lease.hpp"
#include "workspace/recording/heap_watch.hpp"

namespace tenure::detail {

/// The lane of a request that is made outside any cycle.
inline constexpr std::size_t kNoLane = SIZE_MAX;

/// How a workspace finds addresses for its blocks. Requests arrive checked: the size is between 1
/// and kMaxBytes, the alignment is valid and at least the configured one, and a placement that
/// needs a scope is open on the calling thread.
class Placement {
 public:
  virtual ~Placement() = default;

  /// Starts a cycle on this thread. Returns the lane that its requests and `leave` will name.
  virtual std::size_t enter(CallSite site) = 0;
  virtual void leave(std::size_t lane) noexcept = 0;

  virtual void* allocate(std::size_t bytes, std::size_t alignment, std::size_t lane) = 0;

  /// Like `allocate`, with counted ownership. Sets only the block's `data` and `generation`.
  virtual std::shared_ptr<Lease> lease(std::size_t bytes, std::size_t lane) = 0;

  virtual void initialize() {}
  virtual void trim() noexcept {}
  virtual WorkspaceStats stats() = 0;
  /// The most that has been live since the last cycle ended.
  virtual std::size_t cycle_peak() = 0;
  virtual HeapWatch heap_watch() { return {}; }
};

/// `Placement::lease` for a placement whose blocks are freed with tenure::deallocate.
std::shared_ptr<Lease> lease_freeable(Placement& placement, std::size_t bytes,
                                      std::size_t alignment, std::size_t lane);

}  // namespace tenure::detail
