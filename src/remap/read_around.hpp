#pragma once

#include <algorithm>
#include <cstddef>

namespace tenure::detail {

/// Decides whether the kernel is to read around each frozen page that it misses.
///
/// A sweep reads many windows for each miss, because the kernel then reads ahead. Jumping about
/// reads one at most, and wastes it. Without read-around nothing tells the two apart, so it is
/// tried again, ever more rarely. This calls nothing.
class ReadAround {
 public:
  explicit ReadAround(std::size_t window_bytes) noexcept : window_bytes_(window_bytes) {}

  [[nodiscard]] bool is_on() const noexcept { return is_on_; }

  /// Takes the process's totals, and returns whether the answer has changed.
  bool observe(std::size_t read_bytes, std::size_t misses) noexcept {
    const std::size_t new_misses = misses - misses_then_;
    if (new_misses < (is_on_ ? kMissesOfATrial : misses_to_next_trial_)) return false;
    const bool is_wasted = read_bytes - read_bytes_then_ <= new_misses * window_bytes_;
    read_bytes_then_ = read_bytes;
    misses_then_ = misses;
    if (!is_on_) return is_on_ = true;
    misses_to_next_trial_ =
        is_wasted ? std::min(2 * misses_to_next_trial_, kMostMisses) : kLeastMisses;
    is_on_ = !is_wasted;
    return is_wasted;
  }

 private:
  static constexpr std::size_t kMissesOfATrial = 32;
  static constexpr std::size_t kLeastMisses = 256;
  static constexpr std::size_t kMostMisses = 16384;

  std::size_t window_bytes_;
  std::size_t read_bytes_then_ = 0;
  std::size_t misses_then_ = 0;
  std::size_t misses_to_next_trial_ = kLeastMisses;
  bool is_on_ = true;
};

}  // namespace tenure::detail
