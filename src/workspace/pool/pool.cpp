#include "workspace/pool/pool.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <string>
#include <thread>
#include <utility>

#include "workspace/common/releaser.hpp"

namespace tenure::detail {
namespace {

/// Every thread starts at the first small heap of any pool, and moves on only when it keeps meeting
/// another there. Memory thus follows contention, and not the number of threads.
struct ThreadsChoice {
  std::size_t small_heap = 0;
  unsigned collisions = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadsChoice threads_choice;

}  // namespace

std::string describe_largest(std::vector<Extent> blocks) {
  if (blocks.empty()) return "";
  constexpr std::size_t kListed = 5;
  const std::size_t listed = std::min(kListed, blocks.size());
  std::partial_sort(blocks.begin(), blocks.begin() + static_cast<std::ptrdiff_t>(listed),
                    blocks.end(), [](Extent one, Extent other) { return one.bytes > other.bytes; });
  std::string text = fmt::format("of {} live blocks the largest are ", blocks.size());
  for (std::size_t i = 0; i < listed; ++i) {
    const std::size_t bytes = blocks[i].bytes;
    text += fmt::format("{}{} bytes ({})", i == 0 ? "" : ", ", bytes, format_bytes(bytes));
  }
  return text;
}

Pool::Pool(std::unique_ptr<Backing> backing, const Settings& settings, Owner& owner)
    : settings_(settings), large_heap_(std::move(backing), settings.configuration, owner) {
  const unsigned count =
      std::bit_ceil(std::clamp(2 * std::thread::hardware_concurrency(), 8U, 32U));
  const bool keeps_nothing = settings.configuration.keep_warm == Seconds(0);
  while (small_heaps_.size() < count) {
    small_heaps_.push_back(std::make_unique<SmallHeap>(large_heap_, keeps_nothing));
  }
}

void* Pool::allocate(const Request& request) {
  for (;;) {
    Placed placed;
    if (is_for_a_small_heap(request)) {
      placed = allocate_small(request);
    } else {
      settle_own_small_heap();
      placed = large_heap_.allocate(request);
    }
    if (!placed.is_over_limit) return placed.block;
    require_room_under_limit(request.bytes);
  }
}

bool Pool::is_for_a_small_heap(const Request& request) const noexcept {
  if (request.bytes <= large_heap_.most_to_pack() && request.alignment < kSmallBytes) return true;
  // With its alignment, it must fit an empty frame at any address.
  return request.is_small() ||
         (large_heap_.is_contended() && request.alignment < kSmallBytes &&
          request.bytes <= kFrameBytes + RangeAllocator::kGranule -
                               std::max(request.alignment, RangeAllocator::kGranule));
}

Placed Pool::allocate_small(const Request& request) {
  constexpr unsigned kCollisionsToMoveOn = 4;
  std::size_t index = threads_choice.small_heap & (small_heaps_.size() - 1);
  SmallHeap::Guard guard(small_heaps_[index]->mutex(), std::try_to_lock);
  if (!guard) [[unlikely]] {
    if (++threads_choice.collisions % kCollisionsToMoveOn == 0) {
      index = ++threads_choice.small_heap & (small_heaps_.size() - 1);
    }
    guard = SmallHeap::Guard(small_heaps_[index]->mutex());
  }
  for (std::size_t used = used_small_heaps_.load(std::memory_order_relaxed); used <= index;) {
    used_small_heaps_.compare_exchange_weak(used, index + 1);
  }
  return small_heaps_[index]->allocate(request, std::move(guard));
}

void Pool::require_room_under_limit(std::size_t bytes) {
  // All at once, so that the answer is true of one moment. The last made is locked first.
  std::for_each(small_heaps_.rbegin(), small_heaps_.rend(), [](const auto& heap) {
    heap->mutex().lock();
    heap->surrender_quota();
  });
  const bool has_room = large_heap_.has_room_under_limit(bytes);
  const std::size_t live = large_heap_.live_bytes();
  for (const auto& heap : small_heaps_) heap->mutex().unlock();
  if (has_room) return;
  trim();
  settings_.throw_over_limit(bytes, live, describe_largest(blocks()));
}

FreeResult Pool::free(void* block) noexcept {
  SmallHeap* const small_heap = SmallHeap::owner_of(block);
  if (small_heap == nullptr) settle_own_small_heap();
  const FreeResult result =
      small_heap != nullptr ? small_heap->free(block) : large_heap_.free(block);
  Releaser::wake_if_asked();
  return result;
}

std::size_t Pool::size_of(const void* block) noexcept {
  SmallHeap* const small_heap = SmallHeap::owner_of(block);
  return small_heap != nullptr ? small_heap->size_of(block) : large_heap_.note_of(block).requested;
}

void* Pool::resize(void* block, std::size_t bytes, Resizing resizing) {
  if (SmallHeap* const small_heap = SmallHeap::owner_of(block)) {
    const bool is_resized = small_heap->resize(block, bytes);
    Releaser::wake_if_asked();
    return is_resized ? block : nullptr;
  }
  for (;;) {
    settle_own_small_heap();
    const Placed placed = large_heap_.resize(block, bytes, resizing);
    Releaser::wake_if_asked();
    if (!placed.is_over_limit) return placed.block;
    require_room_under_limit(bytes - size_of(block));
  }
}

SavedBlock Pool::save(const void* block) noexcept { return {large_heap_.note_of(block)}; }

void Pool::evict(void* block) noexcept { large_heap_.evict(block); }

void* Pool::restore(const SavedBlock& saved, bool is_last_resort) {
  return large_heap_.restore(saved.note, is_last_resort);
}

void Pool::forget(const SavedBlock& saved) noexcept {
  settle_own_small_heap();
  large_heap_.forget(saved.note);
}

void Pool::begin_cycle(bool is_alone) noexcept { large_heap_.begin_cycle(is_alone); }

void Pool::end_cycle(CycleOverlap overlap) noexcept {
  settle_all();
  large_heap_.end_cycle(overlap);
}

std::optional<Seconds> Pool::poll(const Observation& seen) noexcept {
  if (!large_heap_.uses_clock()) return std::nullopt;
  constexpr Seconds kSweepPeriod{0.25};
  bool is_wanted = false;
  if (seen.now >= next_sweep_) {
    next_sweep_ = seen.now + kSweepPeriod;
    large_heap_.forget_contention();
    for (const auto& heap : used_small_heaps()) heap->trim_if_unused();
  }
  for (const auto& heap : used_small_heaps()) is_wanted |= heap->awaits_sweep();
  return large_heap_.poll(seen, is_wanted);
}

void Pool::trim() noexcept {
  trim_small_heaps();
  large_heap_.trim();
}

void Pool::trim_small_heaps() noexcept {
  for (const auto& heap : used_small_heaps()) heap->trim();
}

void Pool::close() noexcept {
  for (const auto& heap : small_heaps_) heap->close();
  trim_small_heaps();
  large_heap_.close();
  large_heap_.trim();
}

WorkspaceStats Pool::stats() noexcept {
  settle_all();
  std::size_t young = 0;
  for (const auto& heap : used_small_heaps()) young += heap->young_bytes();
  return large_heap_.stats(young);
}

std::size_t Pool::cycle_peak() noexcept {
  settle_all();
  return large_heap_.cycle_peak();
}

std::vector<Extent> Pool::blocks() {
  std::vector<Extent> blocks;
  for (const auto& heap : used_small_heaps()) heap->append_blocks(blocks);
  large_heap_.append_blocks(blocks);
  return blocks;
}

std::span<const std::unique_ptr<SmallHeap>> Pool::used_small_heaps() const noexcept {
  return std::span(small_heaps_).first(used_small_heaps_);
}

inline void Pool::settle_own_small_heap() noexcept {
  small_heaps_[threads_choice.small_heap & (small_heaps_.size() - 1)]->settle();
}

void Pool::settle_all() noexcept {
  for (const auto& heap : used_small_heaps()) heap->settle();
}

}  // namespace tenure::detail
