#pragma once

#include <tenure/base/call_site.hpp>
#include <tenure/workspace/driver_usage.hpp>
#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "device/extent.hpp"
#include "workspace/common/lease.hpp"
#include "workspace/common/observation.hpp"
#include "workspace/common/request.hpp"
#include "workspace/recording/heap_watch.hpp"

namespace tenure::detail {

/// How a workspace finds memory for its blocks. One that needs a scope gets requests only from a
/// thread on which it is open.
class Placement {
 public:
  virtual ~Placement() = default;

  /// Starts a cycle on this thread. Returns a number for it, to give to `leave`.
  virtual std::size_t enter(CallSite site) = 0;
  virtual void leave(std::size_t entry) noexcept = 0;

  virtual void* allocate(const Request& request) = 0;

  /// Like `allocate`, with counted ownership. Sets only the block's `data` and `generation`.
  virtual std::shared_ptr<Lease> lease(const Request& request);

  virtual void initialize() {}
  virtual void trim() noexcept {}
  virtual WorkspaceStats stats() = 0;
  virtual DriverUsage driver_usage() { return {.resident_bytes = stats().resident_bytes}; }
  /// The most that has been live since the last cycle ended.
  virtual std::size_t cycle_peak() = 0;
  virtual HeapWatch heap_watch() { return {}; }
  virtual void restart_heap_watch() {}
  /// The live blocks, if it keeps them in a pool.
  virtual std::vector<Extent> blocks() { return {}; }
  /// Those of them that start on a page, which are quick to list.
  virtual std::vector<Extent> large_blocks() { return {}; }
  /// As `LargeHeap` has it, if it keeps them in one.
  virtual void start_frames(const std::function<void(std::span<const Extent>)>& /*start*/) {}

  /// For the releaser: gives back the idle pages that are due. Returns how soon to call again, or
  /// nothing if there are none left to watch.
  virtual std::optional<Seconds> poll(const Observation& /*seen*/) noexcept { return {}; }
  /// Gives back the idle pages of which a forked child would get a copy.
  virtual void prepare_for_fork() noexcept {}
};

}  // namespace tenure::detail
