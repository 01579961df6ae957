#include "workspace/adaptive/adaptive_placement.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "workspace/adaptive/adaptive_memory.hpp"

namespace tenure::detail {
namespace {

/// Tracks how the cycles of threads overlap, and gives a forked child memory of its own if it must.
class AdaptivePlacement final : public Placement {
 public:
  explicit AdaptivePlacement(const Settings& settings) : settings_(settings) {
    memories_.push_back(AdaptiveMemory::make(settings.open_backing(), settings));
    memory_ = memories_.back().get();
  }

  ~AdaptivePlacement() override {
    for (const AdaptiveMemory::Handle& memory : memories_) memory->close();
  }

  std::size_t enter(CallSite /*site*/) override {
    AdaptiveMemory& memory = usable_memory();
    std::unique_lock guard(lock_);
    if (opened_in_.is_inherited()) {  // the threads that had entered are not in this process
      open_entries_.clear();
      opened_in_ = {};
    }
    const std::size_t entry = open_entries_.emplace_back(++entries_);
    const bool is_alone = open_entries_.size() == 1;
    is_open_ = true;
    guard.unlock();
    memory.begin_cycle(is_alone);
    return entry;
  }

  void leave(std::size_t entry) noexcept override {
    memory_.load()->pool().end_cycle(close_entry(entry));
  }

  void* allocate(const Request& request) override {
    AdaptiveMemory& memory = usable_memory();
    if (request.is_in_cycle || memory.stream_order() == nullptr) return memory.allocate(request);
    // A framework runs the backward pass of a GPU on a thread of its own, which never enters.
    Request in_open_cycle = request;
    in_open_cycle.is_in_cycle = is_open_;
    return memory.allocate(in_open_cycle);
  }

  void trim() noexcept override { memory_.load()->trim(); }
  WorkspaceStats stats() override { return memory_.load()->stats(); }
  std::size_t cycle_peak() override { return memory_.load()->pool().cycle_peak(); }
  HeapWatch heap_watch() override { return memory_.load()->pool().large_heap().heap_watch(); }
  void restart_heap_watch() override { memory_.load()->pool().large_heap().restart_heap_watch(); }
  std::vector<Extent> blocks() override { return memory_.load()->pool().blocks(); }

  std::optional<Seconds> poll(const Observation& seen) noexcept override {
    return memory_.load()->pool().poll(seen);
  }

  void prepare_for_fork() noexcept override {
    Pool& pool = memory_.load()->pool();
    if (pool.large_heap().uses_clock()) pool.trim();
  }

 private:
  AdaptiveMemory& usable_memory() {
    AdaptiveMemory* const memory = memory_.load(std::memory_order_acquire);
    return memory->is_inherited() ? replace_inherited(*memory) : *memory;
  }

  AdaptiveMemory& replace_inherited(AdaptiveMemory& inherited) {
    AdaptiveMemory::Handle fresh =
        AdaptiveMemory::make(inherited.pool().large_heap().backing().make_separate(), settings_);
    const std::lock_guard guard(lock_);
    if (memory_ == &inherited) {
      memories_.push_back(std::move(fresh));
      memory_ = memories_.back().get();
    }
    return *memory_;
  }

  CycleOverlap close_entry(std::size_t entry) noexcept {
    const std::lock_guard guard(lock_);
    const auto found = std::lower_bound(open_entries_.begin(), open_entries_.end(), entry);
    if (found == open_entries_.end() || *found != entry) return CycleOverlap::Others;  // forked
    // A scope that never closes must not keep an old peak in memory for ever.
    constexpr std::size_t kMostInnerCycles = 1024;
    const bool is_inner =
        found != open_entries_.begin() && entries_ - found[-1] <= kMostInnerCycles;
    open_entries_.erase(found);
    is_open_ = !open_entries_.empty();
    return is_inner   ? CycleOverlap::LongerCycle
           : is_open_ ? CycleOverlap::Others
                      : CycleOverlap::None;
  }

  const Settings& settings_;
  std::atomic<AdaptiveMemory*> memory_ = nullptr;
  std::atomic<bool> is_open_ = false;

  ForkSafeLock lock_{LockRank::Placement};  // guards the rest
  std::size_t entries_ = 0;
  std::vector<std::size_t> open_entries_;  // in ascending order
  ProcessStamp opened_in_;
  // Inherited ones stay, because another thread may be looking.
  std::vector<AdaptiveMemory::Handle> memories_;
};

}  // namespace

std::unique_ptr<Placement> make_adaptive_placement(const Settings& settings) {
  return std::make_unique<AdaptivePlacement>(settings);
}

}  // namespace tenure::detail
