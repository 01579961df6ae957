#include "workspace/adaptive/stream_ordered_source.hpp"

#include <algorithm>
#include <mutex>
#include <new>

#include "device/gpu_bytes.hpp"

namespace tenure::detail {
namespace {

/// A host that runs far ahead of the GPU must not fill it with blocks that are held back. A step's
/// batch is live all at once, so this leaves room for four, and a stream that gets the oldest block
/// waits for a step that is at least as far back.
bool holds_too_much(std::size_t blocks, std::size_t bytes, std::size_t peak_live_bytes) noexcept {
  constexpr std::size_t kMostBlocks = 4096;  // each has events
  constexpr std::size_t kLeastBytes = 32 * kFrameBytes;
  return blocks > kMostBlocks || bytes > std::max(kLeastBytes, 4 * peak_live_bytes);
}

}  // namespace

void* StreamOrderedSource::allocate(const Request& request) {
  order_.check_current_stream();
  let_go_of_old_blocks();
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

FreeResult StreamOrderedSource::free(void* block) noexcept {
  const std::size_t bytes = size_of(block);
  if (bytes == 0) return FreeResult::NotLive;
  if (order_.end_use(block, bytes) && hold_back({address_of(block), bytes})) {
    return FreeResult::Freed;
  }
  return inner.free(block);
}

std::size_t StreamOrderedSource::size_of(const void* block) noexcept {
  return holds_back(block) ? 0 : inner.size_of(block);
}

bool StreamOrderedSource::hold_back(Extent block) noexcept {
  const std::lock_guard guard(lock_);
  if (!may_hold_) return false;
  try {
    held_addresses_.insert(block.address);
    held_.push_back(block);
  } catch (const std::bad_alloc&) {
    held_addresses_.erase(block.address);
    return false;
  }
  const std::size_t in_pool = pool_.large_heap().live_bytes();
  peak_live_bytes_ = std::max(peak_live_bytes_, in_pool - std::min(in_pool, held_bytes_));
  held_bytes_ += block.bytes;
  holds_any_ = true;
  // When it goes depends on the GPU's pace, which no plan can predict.
  pool_.large_heap().leave_out_of_plans(pointer_to(block.address));
  return true;
}

/// The pool still has its workspace, so none of these frees can be its last.
template <class MayGo>
void StreamOrderedSource::let_go_while(MayGo may_go) noexcept {
  const std::lock_guard guard(lock_);
  for (; !held_.empty() && may_go(held_.front()); held_.pop_front()) {
    held_addresses_.erase(held_.front().address);
    held_bytes_ -= held_.front().bytes;
    inner.free(pointer_to(held_.front().address));
  }
  holds_any_ = !held_.empty();
}

void StreamOrderedSource::let_go_of_old_blocks() noexcept {
  if (!holds_any_) return;
  let_go_while([&](Extent oldest) {
    return order_.have_others_finished(pointer_to(oldest.address)) ||
           holds_too_much(held_.size(), held_bytes_, peak_live_bytes_);
  });
}

void StreamOrderedSource::trim() noexcept {
  let_go_while([](Extent /*oldest*/) { return true; });
}

void StreamOrderedSource::close() noexcept {
  {
    const std::lock_guard guard(lock_);
    may_hold_ = false;
  }
  trim();
}

StreamOrderedSource::HeldBack StreamOrderedSource::held_back() noexcept {
  if (!holds_any_) return {};
  const std::lock_guard guard(lock_);
  return {held_.size(), held_bytes_};
}

bool StreamOrderedSource::holds_back(const void* block) noexcept {
  if (!holds_any_) return false;
  const std::lock_guard guard(lock_);
  return held_addresses_.contains(address_of(block));
}

}  // namespace tenure::detail
