#include "workspace/lease.hpp"

#include <tenure/base/errors.hpp>

#include <fmt/format.h>

#include "device/heap_buffer.hpp"
#include "workspace/owner.hpp"
#include "workspace/paging/paged_lease.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure::detail {
namespace {

constexpr std::size_t kHeapAlignment = 64;

class HeapLease final : public Lease {
 public:
  HeapLease(Context heap_context, std::size_t size, std::size_t alignment)
      : buffer_(heap_context, size, alignment) {
    data = buffer_.data();
  }

 private:
  HeapBuffer buffer_;
};

class FreeableLease final : public Lease {
 public:
  ~FreeableLease() override { free_or_abort(data); }
};

std::string at(CallSite site) {
  return site.line == 0 ? "" : fmt::format(" at {}:{}", site.file, site.line);
}

}  // namespace

void Lease::throw_stale(const std::string& description) const {
  throw ScopeError(fmt::format(
      "{} is stale: it was made{} in cycle {} of the bump workspace '{}', and that scope, entered{}"
      ", has ended; detach() or leverage() it before the scope ends, or use an adaptive workspace",
      description, at(made), generation->cycle, generation->workspace_name,
      generation->entered.line == 0 ? " with others" : at(generation->entered)));
}

std::shared_ptr<Lease> lease_freeable(Placement& placement, std::size_t bytes,
                                      std::size_t alignment, std::size_t lane) {
  auto block = std::make_shared<FreeableLease>();
  block->data = static_cast<std::byte*>(placement.allocate(bytes, alignment, lane));
  return block;
}

std::shared_ptr<Lease> make_lease(WorkspaceState* workspace, Context heap_context,
                                  std::size_t bytes, CallSite site) {
  std::shared_ptr<Lease> block;
  const Context context = workspace != nullptr ? *workspace->configuration.context : heap_context;
  if (bytes == 0) {
    block = std::make_shared<Lease>();
  } else if (workspace == nullptr) {
    block = std::make_shared<HeapLease>(context, bytes, kHeapAlignment);
  } else if (workspace->configuration.debug == DebugMode::BypassEverything) {
    block = std::make_shared<HeapLease>(context, bytes, workspace->configuration.alignment);
  } else {
    block = workspace->placement->lease(bytes, workspace->lane_for_request(bytes));
    block->is_attached = true;
    block->workspace = workspace->weak_from_this();
  }
  block->bytes = bytes;
  block->context = context;
  block->made = site;
  const bool has_budget = block->is_attached && workspace->configuration.ram_budget != 0;
  return has_budget && PagedBlock::can_page(block->data) ? make_pageable(*block) : block;
}

}  // namespace tenure::detail
