#include "remap/read_around.hpp"

#include <gtest/gtest.h>

namespace tenure::test {
namespace {

constexpr std::size_t kWindow = 128 << 10;
constexpr std::size_t kLimit = 1000 * kWindow;
constexpr std::size_t kMisses = 100'000;

/// How many of a program's misses are read around, if those then read so many windows each.
std::size_t misses_read_around(std::size_t windows, detail::ReadAround::PartlyRead frames = {}) {
  detail::ReadAround policy(kWindow);
  std::size_t read_bytes = 0;
  std::size_t read_around = 0;
  for (std::size_t misses = 1; misses <= kMisses; ++misses) {
    read_bytes += policy.is_on() ? windows * kWindow : 4096;
    read_around += policy.is_on() ? 1 : 0;
    if (policy.observe(read_bytes, misses) && policy.is_on())
      policy.grant_allowance(frames, kLimit);
  }
  return read_around;
}

TEST(ReadAround, StaysOnForASweepAndIsRareForAProgramThatJumpsAbout) {
  EXPECT_EQ(misses_read_around(10), kMisses);
  EXPECT_LT(misses_read_around(1), kMisses / 200);
}

TEST(ReadAround, AllowsOnlyForMemoryThatFitsAndIsMissedDensely) {
  const std::size_t without = misses_read_around(1);
  EXPECT_EQ(misses_read_around(1, {2 * kLimit, kLimit}), without);
  EXPECT_EQ(misses_read_around(1, {kLimit / 2, kLimit / 100}), without);
  const std::size_t with = misses_read_around(1, {kLimit / 2, kLimit / 10});
  EXPECT_GT(with, without + 300);
  EXPECT_LT(with * kWindow, 5 * kMisses * 4096);  // though each allowance was wasted
}

}  // namespace
}  // namespace tenure::test
