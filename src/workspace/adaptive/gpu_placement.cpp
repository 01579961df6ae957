#include "workspace/adaptive/gpu_placement.hpp"

#include <tenure/device/gpu.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/hard_limit.hpp"
#include "device/cuda/device.hpp"
#include "workspace/adaptive/adaptive_memory.hpp"
#include "workspace/adaptive/open_cycles.hpp"

namespace tenure::detail {
namespace {

/// A stream that got another's addresses would have to wait for it, so each has a *lane*: a pool
/// with its own addresses, pages and plan. Where there are too many streams they share lanes, and
/// events keep them in order.
class GpuPlacement final : public Placement {
 public:
  explicit GpuPlacement(const Settings& settings)
      : settings_(settings), shared_(std::make_shared<SharedLedger>(settings)) {
    lanes_[0].memory = make_memory();
  }

  ~GpuPlacement() override {
    for (const Lane& lane : lanes()) lane.memory->close();
  }

  std::size_t enter(CallSite /*site*/) override {
    const OpenCycles::Entry entry = cycles_.open();
    for (const Lane& lane : lanes()) lane.memory->begin_cycle(entry.is_alone);
    return entry.number;
  }

  void leave(std::size_t entry) noexcept override {
    const CycleOverlap overlap = cycles_.close(entry);
    for (const Lane& lane : lanes()) lane.memory->pool().end_cycle(overlap);
    const std::lock_guard guard(shared_->lock);
    if (overlap != CycleOverlap::LongerCycle) shared_->ledger.end_cycle();
  }

  void* allocate(const Request& request) override {
    // In a forked child, this throws.
    if (lanes_[0].memory->is_inherited()) (void)device();
    // A framework runs the backward pass of a GPU on a thread of its own, which never enters.
    Request in_open_cycle = request;
    in_open_cycle.is_in_cycle = cycles_.is_any_open();
    if (request.bytes >= pool_tuning::kLargestChunk) refuse_if_hopeless(request.bytes);
    try {
      void* const block = memory_for(Stream::current()).allocate(in_open_cycle);
      for (const Lane& lane : lanes()) lane.memory->let_go_of_old_blocks();
      return block;
    } catch (const HardLimit&) {
      trim();
      settings_.throw_over_limit(request.bytes, shared_->copy().live(), describe_largest(blocks()));
    } catch (const cuda::DeviceFull&) {
      // That error names one chunk, and counts those that were made before it as used.
      device().throw_full(request.bytes);
    }
  }

  void trim() noexcept override {
    for (const Lane& lane : lanes()) lane.memory->trim();
  }

  WorkspaceStats stats() override {
    WorkspaceStats sum;
    for (const Lane& lane : lanes()) add(lane.memory->stats(), sum);
    const Ledger ledger = shared_->copy();
    sum.live_bytes = ledger.live();
    sum.peak_live_bytes = ledger.peak();
    sum.last_cycle_bytes = ledger.last_cycle_peak();
    sum.floor_bytes = ledger.floor();
    sum.outlived_bytes = std::min(sum.outlived_bytes, sum.live_bytes);
    return sum;
  }

  DriverUsage driver_usage() override {
    DriverUsage sum;
    for (const Lane& lane : lanes()) lane.memory->add_driver_usage(sum);
    return sum;
  }

  std::size_t cycle_peak() override { return shared_->copy().cycle_peak(); }
  HeapWatch heap_watch() override { return lanes_[0].memory->pool().large_heap().heap_watch(); }
  void restart_heap_watch() override { lanes_[0].memory->pool().large_heap().restart_heap_watch(); }

  std::vector<Extent> blocks() override {
    std::vector<Extent> live;
    for (const Lane& lane : lanes()) {
      for (const Extent block : lane.memory->pool().blocks()) {
        if (lane.memory->size_of(pointer_to(block.address)) != 0) live.push_back(block);
      }
    }
    return live;
  }

 private:
  struct Lane {
    AdaptiveMemory::Handle memory;  // fixed once the lane is counted
    Stream stream;
    std::size_t last_request = 0;
  };

  /// The first is the default stream's alone. There are enough for PyTorch's 128 other streams,
  /// because its programs may count on a block's going only to the stream that it came from.
  static constexpr std::size_t kMostLanes = 160;

  [[nodiscard]] std::span<Lane> lanes() noexcept { return std::span(lanes_).first(lane_count_); }

  [[nodiscard]] cuda::Device device() const {
    return cuda::Device(settings_.configuration.context->device_id());
  }

  /// Otherwise the driver decides, which may fill the GPU before it fails. Its figure of free
  /// memory is no guide, because a GPU that shares RAM counts the page cache as used.
  void refuse_if_hopeless(std::size_t bytes) {
    if (total_bytes_ == 0) total_bytes_ = device().info().total_bytes;
    const Ledger ledger = shared_->copy();
    if (bytes <= ledger.room() && ledger.live() + bytes > total_bytes_) device().throw_full(bytes);
  }

  [[nodiscard]] AdaptiveMemory::Handle make_memory() const {
    return AdaptiveMemory::make(settings_.open_backing(), shared_);
  }

  AdaptiveMemory& memory_for(Stream stream) {
    if (stream == Stream()) return *lanes_[0].memory;
    AdaptiveMemory::Handle fresh;  // it has locks, so it is made and destroyed outside ours
    for (;; fresh = make_memory()) {
      const std::lock_guard guard(lock_);
      if (Lane* const lane = lane_for(stream, fresh)) {
        lane->stream = stream;
        lane->last_request = ++requests_;
        return *lane->memory;
      }
    }
  }

  /// Null if it needs a `fresh` memory, and there is none.
  Lane* lane_for(Stream stream, AdaptiveMemory::Handle& fresh) noexcept {
    const std::span<Lane> others = lanes().subspan(1);
    for (Lane& lane : others) {
      if (lane.stream == stream) return &lane;
    }
    if (lane_count_ == kMostLanes) {
      return &*std::min_element(others.begin(), others.end(), [](const Lane& a, const Lane& b) {
        return a.last_request < b.last_request;
      });
    }
    if (!fresh) return nullptr;
    lanes_[lane_count_].memory = std::move(fresh);
    return &lanes_[lane_count_++];
  }

  static void add(const WorkspaceStats& lane, WorkspaceStats& sum) noexcept {
    sum.cycles = std::max(sum.cycles, lane.cycles);
    for (const auto field : {&WorkspaceStats::outlived_bytes, &WorkspaceStats::resident_bytes,
                             &WorkspaceStats::capacity_bytes, &WorkspaceStats::pages_moved,
                             &WorkspaceStats::pages_committed, &WorkspaceStats::pages_released}) {
      sum.*field += lane.*field;
    }
    for (const auto field : {&PlanStats::plans, &PlanStats::hits, &PlanStats::misses_long_lived,
                             &PlanStats::misses_unexpected, &PlanStats::misses_unavailable}) {
      sum.planning.*field += lane.planning.*field;
    }
  }

  const Settings& settings_;
  std::shared_ptr<SharedLedger> shared_;
  OpenCycles cycles_;
  std::atomic<std::size_t> total_bytes_ = 0;  // of the GPU, once that is known

  ForkSafeLock lock_{LockRank::Placement};  // guards changes to the rest
  std::array<Lane, kMostLanes> lanes_;
  std::atomic<std::size_t> lane_count_ = 1;
  std::size_t requests_ = 0;
};

}  // namespace

std::unique_ptr<Placement> make_gpu_placement(const Settings& settings) {
  return std::make_unique<GpuPlacement>(settings);
}

}  // namespace tenure::detail
