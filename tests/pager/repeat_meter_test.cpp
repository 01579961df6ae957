#include "pager/policy/repeat_meter.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <random>

namespace tenure::test {
namespace {

constexpr std::size_t kMib = std::size_t{1} << 20;

/// Whether frames are earned by a program that reads so much back for each block that it makes.
bool earns_frames(std::size_t read_bytes, const std::function<detail::Site(int)>& site_of) {
  detail::RepeatMeter meter;
  bool is_earned = false;
  for (int birth = 0; birth < 2000; ++birth) {
    meter.note_birth(site_of(birth));
    is_earned |= meter.is_earned(read_bytes, 256 * kMib);
  }
  return is_earned;
}

TEST(RepeatMeter, ALoopThatReadsItsMemoryBackEarnsFrames) {
  EXPECT_TRUE(earns_frames(4 * kMib, [](int birth) { return birth % 70 * 13; }));
}

TEST(RepeatMeter, OneThatReadsLittleOrHardlyAllocatesDoesNot) {
  EXPECT_FALSE(earns_frames(kMib / 16, [](int birth) { return birth % 70; }));
  EXPECT_FALSE(earns_frames(500 * kMib, [](int birth) { return birth % 70; }));
}

TEST(RepeatMeter, NorDoesAProgramThatNeverRepeatsItself) {
  std::mt19937 random(1);
  EXPECT_FALSE(earns_frames(4 * kMib, [&](int /*birth*/) { return random() % 50; }));
}

}  // namespace
}  // namespace tenure::test
