#include "workspace/bump/ring.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/align.hpp"
#include "workspace/bump/bump_placement.hpp"
#include "workspace/common/standalone_buffer.hpp"
#include "workspace/recording/recorder.hpp"

namespace tenure::detail {
namespace {

/// What is still in use. Arrays update it from any thread, even after the workspace has gone.
struct Holds {
  std::shared_ptr<Recorder> recorder;
  ForkSafeLock lock{LockRank::SmallHeap};
  std::map<std::uintptr_t, std::uintptr_t> end_by_start;
  std::size_t live = 0;
  std::size_t spilled = 0;
  std::size_t cycle = 0;
  std::size_t live_from_this_cycle = 0;
  std::size_t cycle_peak = 0;

  /// Where the last held block that overlaps these addresses ends, or 0 if none does.
  [[nodiscard]] std::uintptr_t end_of_obstacle(std::uintptr_t start,
                                               std::uintptr_t end) const noexcept {
    const auto after = end_by_start.lower_bound(end);
    return after != end_by_start.begin() && std::prev(after)->second > start
               ? std::prev(after)->second
               : 0;
  }
};

class RingLease final : public Lease {
 public:
  ~RingLease() override {
    if (!holds) return;
    const std::lock_guard guard(holds->lock);
    if (holds->recorder) holds->recorder->freed(data);
    holds->live -= padded;
    if (cycle == holds->cycle) holds->live_from_this_cycle -= padded;
    if (spill) {
      holds->spilled -= padded;
    } else {
      buffer->poisoner().poison(data, padded);
      holds->end_by_start.erase(address_of(data));
    }
  }

  std::shared_ptr<Holds> holds;  // null until the block is counted there
  std::size_t padded = 0;
  std::size_t cycle = 0;
  std::shared_ptr<Buffer> buffer;
  std::optional<StandaloneBuffer> spill;
};

class Ring final : public BumpPlacement {
 public:
  Ring(const Settings& workspace_settings, BumpCursor& workspace_cursor)
      : BumpPlacement(workspace_settings, workspace_cursor) {
    holds_->recorder = settings.recorder;
  }

  void* allocate(const Request& request) override {
    std::unique_lock guard(lock);
    void* const block = raw_blocks_.emplace_back(take(request.bytes, request.alignment))->data;
    guard.unlock();
    return zeroed_if_asked(block, request);
  }

  std::shared_ptr<Lease> lease(const Request& request) override {
    std::unique_lock guard(lock);
    std::shared_ptr<Lease> block = take(request.bytes, request.alignment);
    guard.unlock();
    zeroed_if_asked(block->data, request);
    return block;
  }

 private:
  std::shared_ptr<RingLease> take(std::size_t bytes, std::size_t alignment) {
    const WorkspaceConfiguration& configuration = settings.configuration;
    auto block = std::make_shared<RingLease>();
    block->padded = align_up(bytes, configuration.alignment);
    const std::size_t live = usage().live;
    if (configuration.limit_bytes != 0 && live + block->padded > configuration.limit_bytes) {
      settings.throw_over_limit(block->padded, live, "a ring's blocks are padded");
    }

    if (!place_in_buffer(*block, alignment)) {
      check_may_spill(bytes, block->padded,
                      block->padded > usable_buffer().size()
                          ? "the ring is too small"
                          : "the ring would overwrite a block that is still held");
      block->data = block->spill.emplace(settings, bytes, alignment, scoped_owner()).data();
    }

    const std::lock_guard guard(holds_->lock);
    if (!block->spill) poisoner.unpoison(block->data, bytes);
    block->holds = holds_;
    block->cycle = holds_->cycle;
    holds_->live += block->padded;
    holds_->live_from_this_cycle += block->padded;
    if (block->spill) holds_->spilled += block->padded;
    holds_->cycle_peak = std::max(holds_->cycle_peak, holds_->live);
    if (holds_->recorder) {
      holds_->recorder->made(block->data, bytes, {.is_spilled = block->spill.has_value()});
    }
    return block;
  }

  bool place_in_buffer(RingLease& block, std::size_t alignment) {
    const std::span<std::byte> ring = usable_buffer();
    if (block.padded > ring.size()) return false;
    std::size_t start = align_up(offset_, alignment);
    if (start + block.padded > ring.size()) start = 0;

    const std::uintptr_t address = address_of(ring.data()) + start;
    const std::lock_guard guard(holds_->lock);
    if (const std::uintptr_t end = holds_->end_of_obstacle(address, address + block.padded)) {
      // Step over it, so that an array that is held for long costs one spill a lap.
      if (std::get<BumpOptions>(settings.configuration.placement).spill != SpillPolicy::Fail) {
        offset_ = end - address_of(ring.data());
      }
      return false;
    }
    holds_->end_by_start.emplace(address, address + block.padded);
    block.data = pointer_to(address);
    block.buffer = buffer();
    offset_ = start + block.padded;
    return true;
  }

  void begin_cycle(CallSite /*site*/) noexcept override {
    if (offset_in_.lock() != buffer()) offset_ = 0;
    offset_in_ = buffer();
    const std::lock_guard guard(holds_->lock);
    holds_->cycle_peak = holds_->live;
  }

  std::size_t end_cycle() noexcept override {
    raw_blocks_.clear();
    const std::lock_guard guard(holds_->lock);
    ++holds_->cycle;
    holds_->live_from_this_cycle = 0;
    return holds_->cycle_peak;
  }

  [[nodiscard]] Usage usage() const noexcept override {
    const std::lock_guard guard(holds_->lock);
    return {.live = holds_->live,
            .cycle_peak = holds_->cycle_peak,
            .spilled = holds_->spilled,
            .offset = offset_,
            .outlived = holds_->live - holds_->live_from_this_cycle};
  }

  std::shared_ptr<Holds> holds_ = std::make_shared<Holds>();
  std::size_t offset_ = 0;
  std::weak_ptr<Buffer> offset_in_;
  std::vector<std::shared_ptr<RingLease>> raw_blocks_;  // held until the cycle ends
};

}  // namespace

std::unique_ptr<Placement> make_ring(const Settings& settings, BumpCursor& cursor) {
  return std::make_unique<Ring>(settings, cursor);
}

}  // namespace tenure::detail
