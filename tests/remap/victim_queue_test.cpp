#include "remap/victim_queue.hpp"

#include <gtest/gtest.h>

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

TEST(VictimQueue, AFrameThatIsStillUsedAfterItHasAgedStaysLong) {
  detail::VictimQueue queue;
  queue.add(kFirst, 0);
  ASSERT_EQ(queue.take(2), kFirst);
  queue.add(kFirst, 2.5);
  EXPECT_FALSE(queue.has_aged(50));
}

}  // namespace
}  // namespace tenure::test
