#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "trace/remembered_cycles.hpp"

namespace tenure::detail {

/// The largest of the last kRememberedCycles values.
class RecentPeak {
 public:
  void push(std::size_t value) noexcept {
    newest_ = (newest_ + 1) % values_.size();
    values_[newest_] = value;
    peak_ = *std::max_element(values_.begin(), values_.end());
  }

  [[nodiscard]] std::size_t peak() const noexcept { return peak_; }
  [[nodiscard]] std::size_t newest() const noexcept { return values_[newest_]; }

 private:
  std::array<std::size_t, kRememberedCycles> values_{};
  std::size_t newest_ = 0;
  std::size_t peak_ = 0;
};

}  // namespace tenure::detail
