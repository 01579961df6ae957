#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "workspace/common/recent_peak.hpp"

namespace tenure::detail {

/// Changes to the live bytes that a thread makes without the ledger's lock, and settles later.
struct LedgerBatch {
  std::ptrdiff_t change = 0;
  std::ptrdiff_t highest_change = 0;
  std::ptrdiff_t quota = 0;  ///< promised under the limit, so `change` must not pass it

  [[nodiscard]] bool has_room(std::size_t bytes) const noexcept {
    return change + static_cast<std::ptrdiff_t>(bytes) <= quota;
  }
  void charge(std::size_t bytes) noexcept {
    change += static_cast<std::ptrdiff_t>(bytes);
    highest_change = std::max(highest_change, change);
  }
  void refund(std::size_t bytes) noexcept { change -= static_cast<std::ptrdiff_t>(bytes); }
};

/// Live bytes, their peaks and their limit. Not thread-safe.
class Ledger {
 public:
  /// 0 for no limit.
  explicit Ledger(std::size_t limit = 0) noexcept : limit_(limit != 0 ? limit : SIZE_MAX) {}

  /// What is neither live nor promised.
  [[nodiscard]] std::size_t room() const noexcept { return limit_ - live_ - promised_; }

  /// Sets bytes aside under the limit, until `withdraw`.
  void promise(std::size_t bytes) noexcept {
    assert(bytes <= room());
    promised_ += bytes;
  }
  void withdraw(std::size_t bytes) noexcept {
    assert(bytes <= promised_);
    promised_ -= bytes;
  }

  void charge(std::size_t bytes) noexcept {
    assert(bytes <= room());
    live_ += bytes;
    cycle_peak_ = std::max(cycle_peak_, live_);
  }
  void refund(std::size_t bytes) noexcept {
    assert(bytes <= live_);
    live_ -= bytes;
  }

  /// Takes in the batch's changes and its quota, which leaves it empty.
  void settle(LedgerBatch& batch) noexcept {
    withdraw(static_cast<std::size_t>(batch.quota));
    cycle_peak_ = std::max(cycle_peak_, live_ + static_cast<std::size_t>(batch.highest_change));
    live_ += static_cast<std::size_t>(batch.change);
    assert(live_ <= limit_);
    batch = {};
  }

  void end_cycle() noexcept {
    earlier_peak_ = peak();
    recent_.push(std::exchange(cycle_peak_, live_));
  }

  [[nodiscard]] std::size_t live() const noexcept { return live_; }
  [[nodiscard]] std::size_t cycle_peak() const noexcept { return cycle_peak_; }
  [[nodiscard]] std::size_t last_cycle_peak() const noexcept { return recent_.newest(); }
  /// The peak over this cycle and the remembered ones.
  [[nodiscard]] std::size_t floor() const noexcept { return std::max(recent_.peak(), cycle_peak_); }
  [[nodiscard]] std::size_t peak() const noexcept { return std::max(earlier_peak_, cycle_peak_); }

 private:
  std::size_t limit_;
  std::size_t promised_ = 0;
  std::size_t live_ = 0;
  std::size_t cycle_peak_ = 0;
  std::size_t earlier_peak_ = 0;
  RecentPeak recent_;
};

}  // namespace tenure::detail
