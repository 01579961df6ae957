#include "share/share_schedule.hpp"

#include <gtest/gtest.h>

namespace tenure::detail {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

class ScheduleOfSharing : public testing::Test {
 protected:
  /// Makes a pass if one is due.
  std::optional<Sharer::Occasion> pass(std::size_t private_bytes, double now,
                                       const Sharer::Outcome& outcome = {}) {
    const auto occasion = schedule.occasion(private_bytes, /*has_rung=*/false, Seconds(now));
    if (occasion) schedule.note_pass(*occasion, outcome, private_bytes, 0, true, Seconds(now));
    return occasion;
  }

  ShareSchedule schedule;
};

TEST_F(ScheduleOfSharing, ALoopAsksForAPassOnlyUntilItHasReachedItsPeak) {
  EXPECT_TRUE(schedule.has_grown(500 * kMiB));
  pass(500 * kMiB, 100);
  pass(100 * kMiB, 110);
  EXPECT_FALSE(schedule.has_grown(510 * kMiB));
  EXPECT_FALSE(schedule.is_loading(400 * kMiB));
  EXPECT_TRUE(schedule.has_grown(520 * kMiB));
}

TEST_F(ScheduleOfSharing, WhatHasBeenSharedMayNotBeTakenAgainUnseen) {
  pass(500 * kMiB, 100, {.gained_bytes = 400 * kMiB});
  EXPECT_TRUE(schedule.has_grown(120 * kMiB));
}

TEST_F(ScheduleOfSharing, AnOldPeakIsForgottenSoThatTheNextModelIsSharedAsItLoads) {
  pass(500 * kMiB, 100);
  for (const double now : {170, 240}) pass(50 * kMiB, now);
  EXPECT_TRUE(schedule.has_grown(100 * kMiB));
}

TEST_F(ScheduleOfSharing, LookingTakesASmallShareOfTheTime) {
  pass(kMiB, 100, {.has_unsettled = true, .looking_time = Seconds(0.1)});
  EXPECT_FALSE(pass(kMiB, 125));
  EXPECT_TRUE(pass(kMiB, 131));
}

TEST_F(ScheduleOfSharing, ASlowLookLeavesNoMoreOfALoadUnseen) {
  const Sharer::Outcome slow{.expects_more = true, .looking_time = Seconds(0.05)};
  schedule.note_held(30 * kMiB);
  pass(500 * kMiB, 100, slow);
  EXPECT_LE(schedule.longest_wait(Seconds(100)), Seconds(0.005));
  schedule.note_held(40 * kMiB);
  EXPECT_FALSE(pass(500 * kMiB, 100.01));
  schedule.note_held(50 * kMiB);
  EXPECT_TRUE(pass(500 * kMiB, 100.02, slow));
  EXPECT_FALSE(pass(500 * kMiB, 100.03));
  // The pass has given some back.
  schedule.note_held(10 * kMiB);
  schedule.note_held(30 * kMiB);
  EXPECT_TRUE(pass(500 * kMiB, 100.04));
}

TEST_F(ScheduleOfSharing, ALoopThatRefillsItsBlocksIsNotWatched) {
  pass(500 * kMiB, 100, {.looking_time = Seconds(0.05)});
  EXPECT_GT(schedule.longest_wait(Seconds(100)), Seconds(1));
  schedule.note_held(400 * kMiB);
  EXPECT_FALSE(pass(500 * kMiB, 100.5));
}

TEST_F(ScheduleOfSharing, ALoopWhoseTemporariesAreAlikeInEachWorkerIsNoLoad) {
  const auto hurried_passes = [&](double start, std::size_t private_bytes) {
    int count = 0;
    for (int step = 0; step < 100; ++step) {
      const Seconds now(start + step / 10.0);
      const auto occasion = schedule.occasion(private_bytes, /*has_rung=*/false, now);
      if (!occasion) continue;
      const std::size_t gained = occasion->has_grown && !occasion->is_churning ? private_bytes : 0;
      count += occasion->is_loading ? 1 : 0;
      schedule.note_pass(*occasion, {.gained_bytes = gained}, private_bytes, gained, true, now);
    }
    return count;
  };
  EXPECT_EQ(hurried_passes(100, 64 * kMiB), 9);
  EXPECT_FALSE(schedule.has_grown(64 * kMiB));
  // After a pause, growth is taken for a load again.
  EXPECT_EQ(hurried_passes(120, 200 * kMiB), 9);
}

TEST_F(ScheduleOfSharing, ALoadThatKeepsWhatItSharesGoesOn) {
  for (std::size_t step = 1; step <= 30; ++step) {
    const Seconds now(100 + static_cast<double>(step) / 10);
    const std::size_t bytes = 200 * kMiB;
    const auto occasion = schedule.occasion(bytes, /*has_rung=*/false, now);
    ASSERT_TRUE(occasion && occasion->is_loading);
    schedule.note_pass(*occasion, {.gained_bytes = bytes}, bytes, step * bytes, true, now);
  }
}

TEST_F(ScheduleOfSharing, AProcessThatCannotBeStoppedIsLeftAloneForLongerEachTime) {
  int passes = 0;
  for (std::size_t tick = 0; tick < 600; ++tick) {
    const double now = 100 + static_cast<double>(tick) / 10;
    passes += pass(tick * 20 * kMiB, now, {.obstacle = "it may not"}) ? 1 : 0;
  }
  EXPECT_EQ(passes, 8);
}

}  // namespace
}  // namespace tenure::detail
