#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "device/extent.hpp"
#include "workspace/pool/pages.hpp"

namespace tenure::detail {

/// The pages of one frame from `first` until just before `end`.
struct PageRange {
  std::size_t first = 0;
  std::size_t end = kPagesPerFrame.count;

  /// The pages that some bytes touch, which must lie within one frame.
  static PageRange under(std::uintptr_t address, std::size_t bytes) noexcept {
    const std::size_t offset = address % kFrameBytes;
    return {offset / kPageBytes, (offset + bytes + kPageBytes - 1) / kPageBytes};
  }
  [[nodiscard]] Pages size() const noexcept { return {end - first}; }
  /// Their addresses, given that of their frame.
  [[nodiscard]] Extent in(std::uintptr_t frame) const noexcept {
    return {frame + first * kPageBytes, size().bytes()};
  }
};

/// A set of the pages of one frame.
class PageBits {
 public:
  void set(PageRange range) noexcept {
    for_each_word(range, [&](std::size_t word, std::uint64_t mask) { words_[word] |= mask; });
  }
  void clear(PageRange range) noexcept {
    for_each_word(range, [&](std::size_t word, std::uint64_t mask) { words_[word] &= ~mask; });
  }

  [[nodiscard]] Pages count(PageRange range = {}) const noexcept {
    std::size_t members = 0;
    for_each_word(range, [&](std::size_t word, std::uint64_t mask) {
      members += static_cast<std::size_t>(std::popcount(words_[word] & mask));
    });
    return {members};
  }

  [[nodiscard]] bool has_all(PageRange range) const noexcept {
    std::uint64_t missing = 0;
    for_each_word(range,
                  [&](std::size_t word, std::uint64_t mask) { missing |= mask & ~words_[word]; });
    return missing == 0;
  }

  /// Calls `visit` with each longest run of members, or of pages that are none, within the range.
  /// It may change the pages of its run.
  template <class Visit>
  void for_each_run(PageRange range, bool of_members, Visit visit) const {
    for (std::size_t first = next(range, of_members); first < range.end;) {
      const std::size_t end = next({first, range.end}, !of_members);
      visit(PageRange{first, end});
      first = next({end, range.end}, of_members);
    }
  }

 private:
  template <class Visit>
  static void for_each_word(PageRange range, Visit visit) noexcept {
    if (range.first >= range.end) return;
    const std::size_t last_word = (range.end - 1) / 64;
    std::uint64_t mask = ~std::uint64_t{0} << (range.first % 64);
    for (std::size_t word = range.first / 64; word < last_word; ++word) {
      visit(word, mask);
      mask = ~std::uint64_t{0};
    }
    visit(last_word, mask & ~std::uint64_t{0} >> (63 - (range.end - 1) % 64));
  }

  /// The first page of the range that is, or is not, a member; or else the range's end.
  [[nodiscard]] std::size_t next(PageRange range, bool is_member) const noexcept {
    for (std::size_t page = range.first; page < range.end; page = (page / 64 + 1) * 64) {
      const std::uint64_t word = is_member ? words_[page / 64] : ~words_[page / 64];
      if (const std::uint64_t rest = word >> (page % 64); rest != 0) {
        return std::min(page + static_cast<std::size_t>(std::countr_zero(rest)), range.end);
      }
    }
    return range.end;
  }

  std::array<std::uint64_t, kPagesPerFrame.count / 64> words_{};
};

}  // namespace tenure::detail
