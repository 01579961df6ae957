#include "remap/victim_queue.hpp"

#include <gtest/gtest.h>

#include "remap/read_around.hpp"

namespace tenure::test {
namespace {

constexpr std::uintptr_t kFirst = 5 * detail::kFrameBytes;
constexpr std::uintptr_t kSecond = 3 * detail::kFrameBytes;

TEST(VictimQueue, WhatCameFirstGoesFirst) {
  detail::VictimQueue queue;
  queue.add(kFirst, 0);
  queue.add(kSecond, 0);
  EXPECT_FALSE(queue.has_aged(1));
  EXPECT_TRUE(queue.has_aged(2));
  EXPECT_EQ(queue.take(1), kFirst);
  EXPECT_EQ(queue.take(1), kSecond);
  EXPECT_EQ(queue.take(1), std::nullopt);
}

TEST(VictimQueue, AFrameThatComesBackSoonStaysLonger) {
  for (const bool is_soon : {true, false}) {
    const double now = is_soon ? 1.1 : 9;
    detail::VictimQueue queue;
    queue.add(kFirst, 0);
    ASSERT_EQ(queue.take(1), kFirst);
    queue.add(kFirst, now);
    queue.add(kSecond, now + 0.5);
    EXPECT_EQ(queue.take(now + 1), is_soon ? kSecond : kFirst);
  }
}

/// The share of a program's misses that are read around, if those then read so many windows each.
double share_read_around(std::size_t windows) {
  constexpr std::size_t kWindow = 128 << 10;
  constexpr std::size_t kMisses = 100'000;
  detail::ReadAround policy(kWindow);
  std::size_t read_bytes = 0;
  std::size_t read_around = 0;
  for (std::size_t misses = 1; misses <= kMisses; ++misses) {
    read_bytes += policy.is_on() ? windows * kWindow : 4096;
    read_around += policy.is_on() ? 1 : 0;
    policy.observe(read_bytes, misses);
  }
  return static_cast<double>(read_around) / kMisses;
}

TEST(ReadAround, StaysOnForASweepAndIsRareForAProgramThatJumpsAbout) {
  EXPECT_EQ(share_read_around(10), 1);
  EXPECT_LT(share_read_around(1), 0.005);
}

}  // namespace
}  // namespace tenure::test
