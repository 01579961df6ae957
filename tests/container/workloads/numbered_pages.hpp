#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <stdexcept>
#include <string>

#include "support/require.hpp"

namespace tenure::test {

/// A view of memory in which each page starts with its own number, plus the number of times that
/// it was changed. One word a page finds a lost or misplaced page, and spares an emulated
/// processor. A wrong word throws.
class NumberedPages {
 public:
  static constexpr std::size_t kPageBytes = 4096;

  NumberedPages(void* start, std::size_t bytes)
      : words_(static_cast<std::uint64_t*>(start)), count_(bytes / kPageBytes) {
    REQUIRE(start != nullptr && count_ > 0);
  }

  void fill() {
    for (std::size_t page = 0; page < count_; ++page) word(page) = expected(page);
  }

  void check_all() const {
    for (std::size_t page = 0; page < count_; ++page) check(page);
  }

  /// Reads the same pages in every run.
  void check_at_random(std::size_t lookups) const {
    std::mt19937_64 random(1);
    for (std::size_t done = 0; done < lookups; ++done) check(random() % count_);
  }

  /// The same, and writes each word back.
  void rewrite_at_random(std::size_t lookups) {
    std::mt19937_64 random(1);
    for (std::size_t done = 0; done < lookups; ++done) {
      const std::size_t page = random() % count_;
      check(page);
      word(page) = expected(page);
    }
  }

  /// Checks each page as it changes it.
  void change_all() {
    for (std::size_t page = 0; page < count_; ++page) {
      check(page);
      word(page) = expected(page) + 1;
    }
    ++changes_;
  }

 private:
  [[nodiscard]] volatile std::uint64_t& word(std::size_t page) const {
    return words_[page * (kPageBytes / sizeof(std::uint64_t))];
  }

  /// Never zero, which is what a lost page would read as.
  [[nodiscard]] std::uint64_t expected(std::size_t page) const {
    return ((std::uint64_t{page} + 1) << 32) + changes_;
  }

  void check(std::size_t page) const {
    const std::uint64_t found = word(page);
    if (found == expected(page)) return;
    throw std::runtime_error("wrong bytes: page " + std::to_string(page) + " holds " +
                             std::to_string(found) + ", not " + std::to_string(expected(page)));
  }

  std::uint64_t* words_;
  std::size_t count_;
  std::uint64_t changes_ = 0;
};

/// A filled block from `malloc`, which lasts until the process ends.
inline NumberedPages numbered_block(std::size_t bytes) {
  NumberedPages pages(std::malloc(bytes), bytes);
  pages.fill();
  return pages;
}

}  // namespace tenure::test
