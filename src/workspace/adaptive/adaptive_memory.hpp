#pragma once

#include <tenure/workspace/driver_usage.hpp>

#include <atomic>
#include <memory>
#include <optional>

#include "base/fork.hpp"
#include "workspace/adaptive/counted_source.hpp"
#include "workspace/adaptive/recording_source.hpp"
#include "workspace/adaptive/stream_ordered_source.hpp"
#include "workspace/common/owner.hpp"
#include "workspace/paging/pager.hpp"
#include "workspace/pool/pool.hpp"

namespace tenure::detail {

/// A pool inside the wrappers that its configuration asks for, and the owner of its blocks.
/// Thread-safe. Once its last handle has gone it lives on until its last block is freed, and then
/// deletes itself.
class AdaptiveMemory final : public Owner {
 public:
  using Handle = std::shared_ptr<AdaptiveMemory>;

  static Handle make(std::unique_ptr<Backing> backing, const Settings& settings);
  /// One of several that count against the same limit.
  static Handle make(std::unique_ptr<Backing> backing, std::shared_ptr<SharedLedger> ledger);

  /// If the system refuses, it has every workspace on the context give back its idle pages, and
  /// tries again.
  void* allocate(const Request& request);

  bool take_back(void* block) noexcept override;
  std::size_t size_of(const void* block) noexcept override { return top_->size_of(block); }
  void* reallocate(void* block, std::size_t bytes) override;
  bool resize_in_place(void* block, std::size_t bytes) override;
  void advise_huge(const void* first, std::size_t bytes) noexcept override {
    pool_.large_heap().advise_huge({address_of(first), bytes});
  }
  std::shared_ptr<Pager> pager_for(const void* block) noexcept override;
  StreamOrder* stream_order() noexcept override {
    return stream_ordered_ ? &stream_ordered_->order() : nullptr;
  }

  void begin_cycle(bool is_alone) noexcept;
  void trim() noexcept;
  void let_go_of_old_blocks() noexcept {
    if (stream_ordered_) stream_ordered_->let_go_of_old_blocks();
  }
  /// For when the workspace has gone: gives back all that is idle, now and whenever a block goes.
  void close() noexcept;
  [[nodiscard]] WorkspaceStats stats() noexcept;
  /// Only for the driver's memory.
  void add_driver_usage(DriverUsage& sum) noexcept;

  [[nodiscard]] Pool& pool() noexcept { return pool_; }
  /// Whether a parent process can see this memory, so that it must not be handed out here.
  [[nodiscard]] bool is_inherited() const noexcept { return is_shared_ && maker_.is_inherited(); }

 private:
  AdaptiveMemory(std::unique_ptr<Backing> backing, Settings settings,
                 std::shared_ptr<SharedLedger> ledger);
  ~AdaptiveMemory() = default;
  static Handle adopt(AdaptiveMemory* memory);
  void abandon() noexcept;
  template <class Attempt>
  void* with_idle_pages_reclaimed(Attempt attempt);

  const Settings settings_;  // a copy, because blocks outlive their workspace
  const bool is_shared_;
  const ProcessStamp maker_;
  std::weak_ptr<AdaptiveMemory> handle_;
  std::shared_ptr<SharedLedger> shared_ledger_;
  std::atomic<std::size_t> retries_ = 0;

  // From the innermost layer to the outermost.
  Pool pool_;
  std::optional<StreamOrderedSource> stream_ordered_;
  std::optional<CountedSource> counted_;
  std::optional<RecordingSource> recording_;
  std::optional<Pager> pager_;
  BlockSource* top_ = &pool_;
};

}  // namespace tenure::detail
