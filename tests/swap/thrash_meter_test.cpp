#include "swap/thrash_meter.hpp"

#include <gtest/gtest.h>

#include <optional>
#include <vector>

namespace tenure::test {
namespace {

using detail::Seconds;

struct Habit {
  std::size_t frames;
  Seconds computing;  ///< on each frame
  Seconds waiting;
  Seconds sleeping{};
};

/// When a program that goes round its frames in this way is found to thrash, if in two minutes.
std::optional<Seconds> time_of_verdict(const Habit& habit, detail::ThrashMeter& meter) {
  std::vector<std::uint32_t> frames(habit.frames);
  std::size_t reads = 0;
  for (Seconds now{}; now < Seconds(120); now += habit.computing + habit.waiting + habit.sleeping) {
    meter.note_read(frames[reads++ % frames.size()]);
    if (meter.note_wait(now, habit.computing, habit.waiting)) return now;
  }
  return std::nullopt;
}

bool thrashes(const Habit& habit) {
  detail::ThrashMeter meter;
  return time_of_verdict(habit, meter).has_value();
}

TEST(ThrashMeter, FindsAProgramThatUsesAFewBytesOfEachFrameAndSaysHowManyItNeeds) {
  detail::ThrashMeter meter;
  const std::optional<Seconds> verdict =
      time_of_verdict({500, Seconds(5e-6), Seconds(500e-6)}, meter);
  ASSERT_TRUE(verdict);
  EXPECT_NEAR(verdict->count(), 31, 2);
  EXPECT_EQ(meter.frames(), 500U);
}

TEST(ThrashMeter, ABetterSecondNowAndThenDoesNotStartItsCountAgain) {
  detail::ThrashMeter meter;
  std::uint32_t frame = 0;
  bool is_found = false;
  for (int step = 0; step < 120'000 && !is_found; ++step) {
    meter.note_read(frame);
    const Seconds computed(step / 1000 % 10 == 0 ? 100e-6 : 5e-6);
    is_found = meter.note_wait(step * Seconds(1e-3), computed, Seconds(900e-6));
  }
  EXPECT_TRUE(is_found);
}

TEST(ThrashMeter, LetsAScanGoOnHoweverSlowTheDisk) {
  EXPECT_FALSE(thrashes({500, Seconds(200e-6), Seconds(50e-3)}));
}

TEST(ThrashMeter, LetsOneSparsePassOverAHugeArrayGoOn) {
  EXPECT_FALSE(thrashes({1'000'000, Seconds(5e-6), Seconds(500e-6)}));
}

TEST(ThrashMeter, LetsAServerGoOnThatLooksUpARowNowAndThen) {
  EXPECT_FALSE(thrashes({500, Seconds(5e-6), Seconds(500e-6), Seconds(5e-3)}));
}

}  // namespace
}  // namespace tenure::test
