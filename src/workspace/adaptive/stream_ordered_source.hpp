#pragma once

#include <tenure/device/context.hpp>

#include "device/gpu_bytes.hpp"
#include "device/stream_order.hpp"
#include "workspace/common/block_source.hpp"

namespace tenure::detail {

/// For the driver's memory: orders the reuse of addresses after the work on their last block.
class StreamOrderedSource final : public SourceWrapper {
 public:
  StreamOrderedSource(BlockSource& below, Context context) noexcept
      : SourceWrapper(below), context_(context), order_(context) {}

  void* allocate(const Request& request) override {
    order_.check_current_stream();
    Request untouched = request;
    untouched.is_zeroed = false;  // earlier work may still be using the addresses
    void* const block = inner.allocate(untouched);
    try {
      order_.begin_use(block, request.bytes);
      if (request.is_zeroed) zero_bytes(context_, block, request.bytes);
    } catch (...) {
      free(block);
      throw;
    }
    return block;
  }

  FreeResult free(void* block) noexcept override {
    if (const std::size_t bytes = inner.size_of(block); bytes != 0) order_.end_use(block, bytes);
    return inner.free(block);
  }

  /// A copy goes through `allocate` and `free`, which order it.
  void* resize(void* /*block*/, std::size_t /*bytes*/) override { return nullptr; }

  [[nodiscard]] StreamOrder& order() noexcept { return order_; }

 private:
  Context context_;
  StreamOrder order_;
};

}  // namespace tenure::detail
