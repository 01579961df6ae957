#pragma once

// These tests run under `tenure run --memory 96MiB`, twice: as they are, so that memory is frozen,
// and with TENURE_TEST_FRAMES set, which has `crowd_out` earn frames first.

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/kernel.hpp"
#include "support/pacing.hpp"
#include "support/without_libc.hpp"

namespace tenure::test {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kCap = 96 * kMiB;

/// With pages above 4 KiB, the stacks, tables and libraries of a few processes take this much more.
inline std::size_t cost_of_large_pages() { return getpagesize() > 4096 ? 20 * kMiB : 0; }

struct Free {
  void operator()(char* block) const { std::free(block); }
};
using Block = std::unique_ptr<char[], Free>;

inline Block uninitialized(std::size_t bytes) {
  return Block(static_cast<char*>(std::malloc(bytes)));
}

/// Letters that repeat after a prime number of bytes, so that a misplaced page shows.
inline const std::vector<char>& pattern() {
  static const std::vector<char> letters = [] {
    std::vector<char> made(10007);
    for (std::size_t at = 0; at < made.size(); ++at)
      made[at] = static_cast<char>('a' + at * at / 7 % 26);
    return made;
  }();
  return letters;
}

inline void fill(char* first, std::size_t bytes) {
  const Pace pace(kCap);
  for (std::size_t at = 0; at < bytes; at += pattern().size()) {
    pace.after(pattern().size());
    std::memcpy(first + at, pattern().data(), std::min(pattern().size(), bytes - at));
  }
}

inline bool is_filled(const void* first, std::size_t bytes) {
  const Pace pace(kCap);
  for (std::size_t at = 0; at < bytes; at += pattern().size()) {
    pace.after(pattern().size());
    const std::size_t length = std::min(pattern().size(), bytes - at);
    if (std::memcmp(static_cast<const char*>(first) + at, pattern().data(), length) != 0)
      return false;
  }
  return true;
}

[[nodiscard]] inline bool wants_frames() { return std::getenv("TENURE_TEST_FRAMES") != nullptr; }
/// Runs a loop until the process has frames, and returns whether it has got them.
bool earn_frames();

/// Pages out all that can be.
void crowd_out();

inline Block filled(std::size_t bytes) {
  Block block = uninitialized(bytes);
  fill(block.get(), bytes);
  return block;
}

/// A block that holds the pattern, and is on the disk.
inline Block cold_filled(std::size_t bytes) {
  Block block = filled(bytes);
  crowd_out();
  return block;
}

/// The same with other bytes.
inline Block cold_blank(std::size_t bytes) {
  Block block = uninitialized(bytes);
  set_under(kCap, block.get(), ' ', bytes);
  crowd_out();
  return block;
}

/// Runs `body` in a child, which may pass the cap, and returns what that wrote to standard error.
std::string notes_of_child(const std::function<void()>& body);

/// Whether the kernel could read it now, by a call that the cap does not know.
bool is_open(const void* address);

bool is_resident(const void* address);

/// Every test must keep the process near its cap. How near depends on the machine's load, and is
/// for the benchmarks to measure.
inline constexpr std::size_t kMostResident = 3 * kCap / 2;

class Capped : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_LE(peak_resident_bytes(), kMostResident + cost_of_large_pages());
  }
};

/// A test that maps files, whose pages are the kernel's. Only the rest must be under the cap.
class CappedWithFiles : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_LE(1024 * proc_value("/proc/self/status", "RssAnon:"), kMostResident);
  }
};

/// A nameless file on a disk.
int make_file(const void* contents = nullptr, std::size_t bytes = 0);

}  // namespace tenure::test
