#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

#include "base/fork.hpp"
#include "workspace/pool/address_space.hpp"

namespace tenure::detail {

/// Tracks how the cycles of threads overlap. Thread-safe.
class OpenCycles {
 public:
  struct Entry {
    std::size_t number;
    bool is_alone;
  };

  Entry open() {
    const std::lock_guard guard(lock_);
    if (opened_in_.is_inherited()) {  // the threads that had entered are not in this process
      open_entries_.clear();
      opened_in_ = {};
    }
    open_entries_.push_back(++entries_);
    is_any_open_ = true;
    return {entries_, open_entries_.size() == 1};
  }

  CycleOverlap close(std::size_t entry) noexcept {
    const std::lock_guard guard(lock_);
    const auto found = std::lower_bound(open_entries_.begin(), open_entries_.end(), entry);
    if (found == open_entries_.end() || *found != entry) return CycleOverlap::Others;  // forked
    // A scope that never closes must not keep an old peak in memory for ever.
    constexpr std::size_t kMostInnerCycles = 1024;
    const bool is_inner =
        found != open_entries_.begin() && entries_ - found[-1] <= kMostInnerCycles;
    open_entries_.erase(found);
    is_any_open_ = !open_entries_.empty();
    return is_inner       ? CycleOverlap::LongerCycle
           : is_any_open_ ? CycleOverlap::Others
                          : CycleOverlap::None;
  }

  [[nodiscard]] bool is_any_open() const noexcept { return is_any_open_; }

 private:
  std::atomic<bool> is_any_open_ = false;
  ForkSafeLock lock_{LockRank::Placement};  // guards the rest
  std::size_t entries_ = 0;
  std::vector<std::size_t> open_entries_;  // in ascending order
  ProcessStamp opened_in_;
};

}  // namespace tenure::detail
