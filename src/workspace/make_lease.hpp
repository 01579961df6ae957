#pragma once

#include <memory>

#include "workspace/common/lease.hpp"

namespace tenure::detail {

enum class Contents { Uninitialized, Zeros };

/// A block from `workspace` or, if that is null, from the heap of `heap_context`.
std::shared_ptr<Lease> make_lease(WorkspaceState* workspace, Context heap_context,
                                  std::size_t bytes, Contents contents, CallSite site);

}  // namespace tenure::detail
