#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <tenure/workspace/driver_usage.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <utility>

namespace tenure::shim {

/// The figures behind `torch.cuda.memory_stats`, counted as PyTorch's own allocator counts them.
/// Thread-safe.
class Statistics {
 public:
  /// Its name has moved between versions.
  using DeviceStats = decltype(c10::cuda::CUDACachingAllocator::getDeviceStats(0));

  /// What the profiler is told beside each block.
  struct Totals {
    std::size_t allocated_bytes;
    std::size_t reserved_bytes;
  };

  /// What PyTorch counts for a request. Blocks are aligned to as much.
  static std::int64_t rounded(std::size_t bytes) noexcept {
    constexpr std::size_t kUnit = 512;
    return static_cast<std::int64_t>((bytes + kUnit - 1) / kUnit * kUnit);
  }

  /// `usage` is from just after the request.
  Totals note_allocation(std::size_t bytes, const detail::DriverUsage& usage) {
    const std::lock_guard lock(mutex_);
    count_block(bytes, 1);
    follow(usage);
    return totals();
  }

  Totals note_free(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    count_block(bytes, -1);
    return totals();
  }

  void note_refusal() {
    const std::lock_guard lock(mutex_);
    ++stats_.num_ooms;
  }

  DeviceStats read(const detail::DriverUsage& usage) {
    const std::lock_guard lock(mutex_);
    follow(usage);
    return stats_;
  }

  void reset_peaks(const detail::DriverUsage& usage) {
    const std::lock_guard lock(mutex_);
    follow(usage);
    for_each_stat([](Stat& stat) { stat.peak = stat.current; });
  }

  void reset_totals(const detail::DriverUsage& usage) {
    const std::lock_guard lock(mutex_);
    follow(usage);
    for_each_stat([](Stat& stat) { stat.allocated = stat.freed = 0; });
    stats_.num_ooms = stats_.num_alloc_retries = stats_.num_sync_all_streams = 0;
    stats_.num_device_alloc = stats_.num_device_free = 0;
  }

 private:
  using StatArray = decltype(DeviceStats::allocation);
  using Stat = StatArray::value_type;

  // The places in a StatArray. A workspace has no pool for small blocks, so its memory counts as
  // that of the large one.
  static constexpr std::size_t kAll = 0;
  static constexpr std::size_t kSmall = 1;
  static constexpr std::size_t kLarge = 2;

  static void add(StatArray& stats, std::size_t pool, std::int64_t amount) noexcept {
    for (Stat* const stat : {&stats[kAll], &stats[pool]}) {
      stat->current += amount;
      stat->peak = std::max(stat->peak, stat->current);
      (amount > 0 ? stat->allocated : stat->freed) += amount > 0 ? amount : -amount;
    }
  }

  /// How far a total has risen. Threads may bring their readings out of order.
  static std::int64_t rise(std::size_t& known, std::size_t seen) noexcept {
    const std::size_t before = std::exchange(known, std::max(known, seen));
    return static_cast<std::int64_t>(known - before);
  }

  void count_block(std::size_t bytes, std::int64_t sign) noexcept {
    if (bytes == 0) return;
    constexpr std::size_t kMostThatIsSmall = std::size_t{1} << 20;
    const std::size_t pool = bytes <= kMostThatIsSmall ? kSmall : kLarge;
    add(stats_.allocation, pool, sign);
    add(stats_.active, pool, sign);
    add(stats_.allocated_bytes, pool, sign * rounded(bytes));
    add(stats_.active_bytes, pool, sign * rounded(bytes));
    add(stats_.requested_bytes, pool, sign * static_cast<std::int64_t>(bytes));
  }

  /// Memory is taken only by requests, and this follows each that succeeds.
  void follow(const detail::DriverUsage& usage) noexcept {
    const std::int64_t made = rise(chunks_made_, usage.chunks + usage.released_chunks);
    const std::int64_t released = rise(seen_.released_chunks, usage.released_chunks);
    stats_.num_device_alloc += made;
    stats_.num_device_free += released;
    add(stats_.segment, kLarge, -released);
    add(stats_.segment, kLarge, made);
    add(stats_.reserved_bytes, kLarge, -rise(seen_.released_bytes, usage.released_bytes));
    add(stats_.reserved_bytes, kLarge,
        static_cast<std::int64_t>(usage.resident_bytes) - stats_.reserved_bytes[kAll].current);
    stats_.num_sync_all_streams += rise(seen_.device_waits, usage.device_waits);
    stats_.num_alloc_retries += rise(seen_.retries, usage.retries);

    const auto change = [](std::size_t& known, std::size_t seen) {
      return static_cast<std::int64_t>(seen - std::exchange(known, seen));
    };
    add(stats_.active, kLarge, change(seen_.held_back_blocks, usage.held_back_blocks));
    add(stats_.active_bytes, kLarge, change(seen_.held_back_bytes, usage.held_back_bytes));
  }

  template <class Change>
  void for_each_stat(Change change) noexcept {
    for (StatArray* const stats :
         {&stats_.allocation, &stats_.active, &stats_.segment, &stats_.allocated_bytes,
          &stats_.active_bytes, &stats_.requested_bytes, &stats_.reserved_bytes}) {
      std::for_each(stats->begin(), stats->end(), change);
    }
  }

  [[nodiscard]] Totals totals() const noexcept {
    return {static_cast<std::size_t>(stats_.allocated_bytes[kAll].current),
            static_cast<std::size_t>(stats_.reserved_bytes[kAll].current)};
  }

  std::mutex mutex_;
  DeviceStats stats_;
  detail::DriverUsage seen_;
  std::size_t chunks_made_ = 0;
};

}  // namespace tenure::shim
