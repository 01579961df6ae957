#include "workspace/adaptive/adaptive_placement.hpp"

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "workspace/adaptive/adaptive_memory.hpp"
#include "workspace/adaptive/open_cycles.hpp"

namespace tenure::detail {
namespace {

/// Has one memory, and gives a forked child another if it must.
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
    const OpenCycles::Entry entry = cycles_.open();
    memory.begin_cycle(entry.is_alone);
    return entry.number;
  }

  void leave(std::size_t entry) noexcept override {
    memory_.load()->pool().end_cycle(cycles_.close(entry));
  }

  void* allocate(const Request& request) override { return usable_memory().allocate(request); }

  void trim() noexcept override { memory_.load()->trim(); }
  WorkspaceStats stats() override { return memory_.load()->stats(); }
  std::size_t cycle_peak() override { return memory_.load()->pool().cycle_peak(); }
  HeapWatch heap_watch() override { return memory_.load()->pool().large_heap().heap_watch(); }
  void restart_heap_watch() override { memory_.load()->pool().large_heap().restart_heap_watch(); }
  std::vector<Extent> blocks() override { return memory_.load()->pool().blocks(); }
  std::vector<Extent> large_blocks() override {
    std::vector<Extent> blocks;
    memory_.load()->pool().large_heap().append_blocks(blocks);
    return blocks;
  }
  void start_frames(const std::function<void(std::span<const Extent>)>& start) override {
    memory_.load()->pool().large_heap().start_frames(start);
  }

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

  const Settings& settings_;
  std::atomic<AdaptiveMemory*> memory_ = nullptr;
  OpenCycles cycles_;

  ForkSafeLock lock_{LockRank::Placement};  // guards the rest
  // Inherited ones stay, because another thread may be looking.
  std::vector<AdaptiveMemory::Handle> memories_;
};

}  // namespace

std::unique_ptr<Placement> make_adaptive_placement(const Settings& settings) {
  return std::make_unique<AdaptivePlacement>(settings);
}

}  // namespace tenure::detail
