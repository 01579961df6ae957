#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>

#include "base/fork.hpp"
#include "workspace/common/block_source.hpp"
#include "workspace/common/ledger.hpp"
#include "workspace/common/settings.hpp"
#include "workspace/pool/large_heap.hpp"

namespace tenure::detail {

/// The live bytes and the limit of a workspace that has several pools.
struct SharedLedger {
  explicit SharedLedger(Settings workspace)
      : settings(std::move(workspace)), ledger(settings.configuration.limit_bytes) {}

  [[nodiscard]] Ledger copy() noexcept {
    const std::lock_guard guard(lock);
    return ledger;
  }

  const Settings settings;
  ForkSafeLock lock{LockRank::Leaf};  // guards the ledger, and the sources' shares of it
  Ledger ledger;
};

/// Enters the blocks of one pool in a shared ledger. The layer below must never resize.
class CountedSource final : public SourceWrapper {
 public:
  /// `heap` is that of the pool at the bottom.
  CountedSource(BlockSource& below, LargeHeap& heap, SharedLedger& shared) noexcept
      : SourceWrapper(below), heap_(heap), shared_(shared) {}

  void* allocate(const Request& request) override {
    std::unique_lock guard(shared_.lock);
    Ledger& ledger = shared_.ledger;
    if (request.bytes > ledger.room()) {
      shared_.settings.throw_over_limit(request.bytes, ledger.live(), "");
    }
    ledger.promise(request.bytes);
    // A move stalls every stream. A pool that needs under half of the peak saves too little by it.
    const bool is_minor = 2 * std::max(peak_, live_ + request.bytes) < ledger.peak();
    void* block = nullptr;
    try {
      const Unlocked unlocked(guard);
      heap_.keep_pages_in_place(is_minor);
      block = inner.allocate(request);
    } catch (...) {
      ledger.withdraw(request.bytes);
      throw;
    }
    ledger.withdraw(request.bytes);
    ledger.charge(request.bytes);
    live_ += request.bytes;
    peak_ = std::max(peak_, live_);
    return block;
  }

  FreeResult free(void* block) noexcept override {
    if (const std::size_t bytes = inner.size_of(block); bytes != 0) {
      const std::lock_guard guard(shared_.lock);
      shared_.ledger.refund(bytes);
      live_ -= bytes;
    }
    return inner.free(block);
  }

 private:
  LargeHeap& heap_;
  SharedLedger& shared_;
  std::size_t live_ = 0;
  std::size_t peak_ = 0;
};

}  // namespace tenure::detail
