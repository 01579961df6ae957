#pragma once

#include <tenure/device/context.hpp>

#include <atomic>
#include <cstddef>
#include <deque>
#include <unordered_set>

#include "base/fork.hpp"
#include "device/stream_order.hpp"
#include "workspace/common/block_source.hpp"
#include "workspace/pool/pool.hpp"

namespace tenure::detail {

/// For the driver's memory: orders the reuse of addresses after the work on their last block.
///
/// On a GPU it also *holds back* a freed block that another stream than its own is still using, so
/// that the next block gets other addresses and its stream need not wait. To the pool such a block
/// is live.
class StreamOrderedSource final : public SourceWrapper {
 public:
  struct HeldBack {
    std::size_t blocks = 0;
    std::size_t bytes = 0;
  };

  StreamOrderedSource(Pool& pool, Context context)
      : SourceWrapper(pool),
        pool_(pool),
        context_(context),
        order_(context),
        may_hold_(context.type() == DeviceType::Gpu) {}

  void* allocate(const Request& request) override;
  FreeResult free(void* block) noexcept override;
  std::size_t size_of(const void* block) noexcept override;
  /// A copy goes through `allocate` and `free`, which order it.
  void* resize(void* /*block*/, std::size_t /*bytes*/, Resizing /*resizing*/) override {
    return nullptr;
  }

  /// Frees the blocks that need no longer be held back.
  void let_go_of_old_blocks() noexcept;
  /// Frees all of them.
  void trim() noexcept;
  /// The same, and from now on it holds none back.
  void close() noexcept;

  [[nodiscard]] HeldBack held_back() noexcept;
  [[nodiscard]] StreamOrder& order() noexcept { return order_; }

 private:
  [[nodiscard]] bool holds_back(const void* block) noexcept;
  /// Returns false if the caller has to free it.
  bool hold_back(Extent block) noexcept;
  /// Frees the oldest blocks for as long as `may_go(block)` says so. It is called under the lock.
  template <class MayGo>
  void let_go_while(MayGo may_go) noexcept;

  Pool& pool_;
  Context context_;
  StreamOrder order_;

  std::atomic<bool> holds_any_ = false;
  ForkSafeLock lock_{LockRank::Placement};  // guards the rest
  bool may_hold_;
  std::deque<Extent> held_;  // the oldest first
  std::unordered_set<std::uintptr_t> held_addresses_;
  std::size_t held_bytes_ = 0;
  std::size_t peak_live_bytes_ = 0;  // at the times when a block was held back
};

}  // namespace tenure::detail
