#include "workspace/make_lease.hpp"

#include "device/gpu_bytes.hpp"
#include "device/heap_buffer.hpp"
#include "workspace/paging/paged_lease.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure::detail {
namespace {

constexpr std::size_t kHeapAlignment = 64;

class HeapLease final : public Lease {
 public:
  HeapLease(Context heap_context, std::size_t size, std::size_t alignment, Contents contents)
      : buffer_(heap_context, size, alignment) {
    data = buffer_.data();
    if (contents == Contents::Zeros) zero_bytes(heap_context, data, size);
  }

 private:
  HeapBuffer buffer_;
};

}  // namespace

std::shared_ptr<Lease> make_lease(WorkspaceState* workspace, Context heap_context,
                                  std::size_t bytes, Contents contents, CallSite site) {
  std::shared_ptr<Lease> block;
  const Context context = workspace != nullptr ? *workspace->configuration.context : heap_context;
  if (bytes == 0) {
    block = std::make_shared<Lease>();
  } else if (workspace == nullptr) {
    block = std::make_shared<HeapLease>(context, bytes, kHeapAlignment, contents);
  } else if (workspace->configuration.debug == DebugMode::BypassEverything) {
    block =
        std::make_shared<HeapLease>(context, bytes, workspace->configuration.alignment, contents);
  } else {
    block = workspace->placement->lease(
        workspace->checked({.bytes = bytes, .is_zeroed = contents == Contents::Zeros}));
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
