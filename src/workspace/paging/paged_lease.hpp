#pragma once

#include <tenure/workspace/paged_block.hpp>

#include <memory>

#include "workspace/common/lease.hpp"

namespace tenure::detail {

/// Keeps a block that can be paged, and has no `data`. Arrays hold leases whose `keeper` this is,
/// and the block is stashed when the last of those goes.
class PagedLease final : public Lease {
 public:
  explicit PagedLease(void* block) : paged(block) {}
  PagedBlock paged;
};

/// Like `plain`, a lease on a new block that can be paged, but with a keeper.
std::shared_ptr<Lease> make_pageable(Lease& plain);

/// A further lease on the keeper's block, which is brought into RAM.
std::shared_ptr<Lease> fetch_lease(std::shared_ptr<PagedLease> keeper);

}  // namespace tenure::detail
