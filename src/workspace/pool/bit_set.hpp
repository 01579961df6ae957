#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenure::detail {

/// A set of small numbers that finds a number's neighbours a word at a time.
class BitSet {
 public:
  static constexpr std::size_t kNone = SIZE_MAX;

  /// Makes room for the numbers below `end`. No argument of another call may be above it.
  void grow_to(std::size_t end) { words_.resize(end / 64 + 1); }

  void set(std::size_t number, bool is_member) noexcept {
    std::uint64_t& word = words_[number / 64];
    word = is_member ? word | bit_of(number) : word & ~bit_of(number);
  }

  [[nodiscard]] bool contains(std::size_t number) const noexcept {
    return (words_[number / 64] & bit_of(number)) != 0;
  }

  /// The first member that is at least `number`, or kNone.
  [[nodiscard]] std::size_t first_from(std::size_t number) const noexcept {
    std::size_t word = number / 64;
    std::uint64_t bits = words_[word] & ~(bit_of(number) - 1);
    while (bits == 0) {
      if (++word == words_.size()) return kNone;
      bits = words_[word];
    }
    return word * 64 + static_cast<std::size_t>(std::countr_zero(bits));
  }

  /// One past the last member that is below `number`, or 0.
  [[nodiscard]] std::size_t end_before(std::size_t number) const noexcept {
    if (number == 0) return 0;
    std::size_t word = number / 64;
    std::uint64_t bits = words_[word] & (bit_of(number) - 1);
    while (bits == 0) {
      if (word-- == 0) return 0;
      bits = words_[word];
    }
    return word * 64 + static_cast<std::size_t>(std::bit_width(bits));
  }

 private:
  static std::uint64_t bit_of(std::size_t number) noexcept {
    return std::uint64_t{1} << (number % 64);
  }

  std::vector<std::uint64_t> words_;
};

}  // namespace tenure::detail
