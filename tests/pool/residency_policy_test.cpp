#include "workspace/pool/policy/residency_policy.hpp"

#include <cmath>

#include "pool/simulated_pool.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using detail::Fill;
using detail::Seconds;

constexpr std::size_t kPeak = 400 * kMiB;

struct ResidencyPolicy : ::testing::Test, SimulatedPool {
  /// Steps with a pause after each. Returns how many had to take memory from the system.
  int cold_steps(int steps, double pause, double cpu_share = 0) {
    int cold = 0;
    for (int step = 0; step < steps; ++step) {
      cold += use(kPeak) != 0 ? 1 : 0;
      pass(pause, cpu_share);
    }
    return cold;
  }
};

TEST_F(ResidencyPolicy, AllowsThePeakAndSlackOnlyForBlocksThatComeAndGo) {
  allocate(kPeak);
  EXPECT_EQ(policy.retention.allowance_with(2 * kPeak).for_frames, 2 * kPeak * 26 / 25 + 4 * kMiB);
  EXPECT_EQ(policy.retention.allowance().for_frames, kPeak * 26 / 25 + 4 * kMiB);
  EXPECT_GT(policy.retention.allowance().for_holes, policy.retention.allowance().for_frames);
  compute(2);
  EXPECT_EQ(policy.retention.allowance().for_frames, kPeak + 4 * kMiB);
}

TEST_F(ResidencyPolicy, AReservationThatIsNeverTouchedEarnsNoSlack) {
  constexpr std::size_t kReserved = 64 * kPeak;
  allocate(kReserved + kPeak);
  seen.other_bytes = -static_cast<std::ptrdiff_t>(kReserved);
  compute(kPollSeconds);
  EXPECT_EQ(policy.retention.allowance().for_frames, kReserved + kPeak * 26 / 25 + 4 * kMiB);
}

TEST_F(ResidencyPolicy, KeepsNothingOnceTheProcessHasRestedForASecond) {
  use(kPeak);
  rest(0.9);
  EXPECT_EQ(now.resident, kPeak);
  rest(0.3);
  EXPECT_TRUE(policy.clock.is_resting());
  EXPECT_EQ(now.resident, 0);
  use(kMiB);
  EXPECT_FALSE(policy.clock.is_resting());
}

TEST_F(ResidencyPolicy, AProcessThatComputesDoesNotRestButItsPeakStillAges) {
  use(kPeak);
  compute(0.9);
  EXPECT_EQ(now.resident, kPeak);
  compute(0.3);
  EXPECT_FALSE(policy.clock.is_resting());
  EXPECT_EQ(now.resident, 4 * kMiB);
}

TEST_F(ResidencyPolicy, MarkedCyclesForgetAPeakWithoutTheClock) {
  use(kPeak);
  for (std::size_t cycle = 0; cycle < detail::kRememberedCycles; ++cycle) policy.end_cycle(now);
  EXPECT_GE(policy.retention.allowance().for_frames, kPeak);
  policy.end_cycle(now);
  EXPECT_EQ(policy.retention.allowance().for_frames, 4 * kMiB);
}

TEST_F(ResidencyPolicy, MarkedStepsOfAMinuteAreWarmFromTheFourth) {
  for (int step = 0; step < 6; ++step) {
    EXPECT_EQ(cold_steps(1, 60, 1), step < 3 ? 1 : 0) << step;
    policy.end_cycle(now);
  }
}

TEST_F(ResidencyPolicy, LearnsToWaitOutAPauseFromTwoComebacksButNotFromOne) {
  EXPECT_EQ(cold_steps(3, 5), 3);
  EXPECT_EQ(cold_steps(40, 5), 0);
  rest(3);  // it waits half as long again as it has had to
  EXPECT_EQ(now.resident, 0);
}

TEST_F(ResidencyPolicy, BackoffLearntWhileComputingDoesNotCoverARest) {
  EXPECT_EQ(cold_steps(8, 20, 1), 3);
  cold_steps(1, 3);
  EXPECT_EQ(now.resident, 0);
}

TEST_F(ResidencyPolicy, BackoffCoversOnlyTheBytesThatTwoComebacksHadInCommon) {
  for (const std::size_t bytes : {kPeak, kPeak / 4, kPeak}) {
    use(bytes);
    rest(5);
  }
  EXPECT_GE(now.resident, kPeak / 4);
  EXPECT_LT(now.resident, kPeak / 2);
}

TEST_F(ResidencyPolicy, BackoffDoesNotCoverWhatWasLiveAllAlong) {
  allocate(kPeak);
  for (int step = 0; step < 5; ++step) {
    EXPECT_EQ(use(8 * kMiB) != 0, step < 3);
    rest(4);
  }
  use(8 * kMiB);
  deallocate(kPeak);
  rest(2);
  EXPECT_LE(now.resident, 20 * kMiB);
}

TEST_F(ResidencyPolicy, OneLongCycleDoesNotMakeAPeakLast) {
  compute(60);
  use(kPeak);
  policy.end_cycle(now);
  compute(2);
  EXPECT_EQ(now.resident, 4 * kMiB);
}

TEST_F(ResidencyPolicy, BackoffCoversOnlyTheShorterOfTwoPauses) {
  for (const double pause : {5, 40, 5}) cold_steps(1, pause);
  EXPECT_EQ(now.resident, kPeak);
  rest(3);
  EXPECT_EQ(now.resident, 0);
}

TEST_F(ResidencyPolicy, BackoffEndsAtTwoMinutes) {
  EXPECT_EQ(cold_steps(5, 110), 3);
  rest(11);
  EXPECT_EQ(now.resident, 0);
}

TEST_F(ResidencyPolicy, LearnsNothingFromPausesLongerThanItWouldWait) {
  cold_steps(3, 130);
  cold_steps(1, 2);
  EXPECT_EQ(now.resident, 0);
}

TEST_F(ResidencyPolicy, ForgetsItsBackoffAfterAReleaseThatIsNeverRegretted) {
  ASSERT_EQ(cold_steps(5, 5), 3);
  rest(130);
  cold_steps(1, 2);
  EXPECT_EQ(now.resident, 0);
}

TEST_F(ResidencyPolicy, KeepWarmOverridesTheClockTheCyclesAndWhatWouldBeLearnt) {
  SimulatedPool pool({.memory = kRam, .keep_warm = Seconds(10)});
  for (int step = 0; step < 4; ++step) {
    pool.use(kPeak);
    for (int cycle = 0; cycle < 20; ++cycle) pool.policy.end_cycle(pool.now);
    pool.rest(9.5);
    EXPECT_EQ(pool.now.resident, kPeak);
    pool.rest(1);
    EXPECT_EQ(pool.now.resident, 0);
  }
}

TEST_F(ResidencyPolicy, WithoutAClockPagesAreKeptUntilATrim) {
  for (const auto& options : std::vector<detail::ResidencyPolicy::Options>{
           {.memory = kRam, .keep_warm = Seconds(INFINITY)},
           {.memory = {.remap_stalls_device = true}}}) {
    SimulatedPool pool(options);
    pool.use(kPeak);
    for (int cycle = 0; cycle < 20; ++cycle) pool.policy.end_cycle(pool.now);
    EXPECT_FALSE(pool.policy.clock.is_running());
    EXPECT_FALSE(pool.policy.polls.is_needed(pool.now));
    EXPECT_GE(pool.policy.retention.allowance().for_frames, kPeak);
    pool.policy.note_trim({});
    EXPECT_EQ(pool.policy.retention.allowance().for_frames, 4 * kMiB);
  }
}

TEST_F(ResidencyPolicy, APoolWithoutAWorkspaceReleasesAtOnce) {
  use(kPeak);
  EXPECT_FALSE(policy.clock.releases_at_once());
  policy.clock.keep_nothing();
  EXPECT_TRUE(policy.clock.releases_at_once());
  EXPECT_FALSE(policy.clock.is_running());
  EXPECT_EQ(policy.retention.allowance().for_holes, 0);
}

TEST_F(ResidencyPolicy, TimeInWhichTheProcessWasStoppedAgesNothing) {
  cold_steps(1, 0.25);
  ASSERT_TRUE(policy.polls.next(now, true));
  poll_after(600);
  EXPECT_EQ(now.resident, kPeak);
}

TEST_F(ResidencyPolicy, IgnoresAnObservationOlderThanTheLast) {
  cold_steps(1, 0.25);
  policy.observe({.now = seen.now - Seconds(100)}, now);
  rest(0.25);
  EXPECT_EQ(now.resident, kPeak);
}

TEST_F(ResidencyPolicy, IdlePagesYieldAtOnceToGrowthElsewhereButNotToNoise) {
  use(kPeak);
  seen.other_bytes = 3 * kMiB;
  poll_after(0.01);
  EXPECT_EQ(now.resident, kPeak);
  seen.other_bytes = 43 * kMiB;
  poll_after(0.01);
  EXPECT_EQ(now.resident, kPeak * 26 / 25 + 8 * kMiB - 83 * kMiB) << "it stays one poll ahead";
  poll_after(0.01);
  EXPECT_EQ(policy.retention.allowance().for_frames, kPeak * 26 / 25 + 8 * kMiB - 43 * kMiB);
}

TEST_F(ResidencyPolicy, IdlePagesYieldWhatTheCgroupIsShortOfEvenIfKeptWarm) {
  SimulatedPool pool({.memory = kRam, .keep_warm = Seconds(100)});
  pool.use(kPeak);
  pool.seen.shortage_bytes = 30 * kMiB;
  pool.poll_after(0.01);
  EXPECT_EQ(pool.now.resident, kPeak - 30 * kMiB);
}

TEST_F(ResidencyPolicy, AProcessThatSleepsYieldsWhatTheRestOfItsJobGains) {
  SimulatedPool worker;
  worker.seen.sibling_bytes = 500 * kMiB;
  worker.poll_after(0);
  worker.use(kPeak);
  worker.rest(0.3);
  EXPECT_EQ(worker.now.resident, kPeak);
  worker.seen.sibling_bytes += 50 * kMiB;
  worker.rest(0.1);
  EXPECT_EQ(worker.now.resident, kPeak * 26 / 25 + 4 * kMiB - 50 * kMiB);
}

TEST_F(ResidencyPolicy, ALoopThatWaitsLessThanItWorksYieldsNothingToItsJob) {
  for (int step = 0; step < 5; ++step) {
    for (int layer = 0; layer < 4; ++layer) use(kPeak), compute(0.125);
    seen.sibling_bytes += kPeak;
    rest(0.25);
    EXPECT_EQ(now.resident, kPeak);
  }
}

TEST_F(ResidencyPolicy, PagesThatAreKeptWarmYieldNothingToTheJob) {
  SimulatedPool pool({.memory = kRam, .keep_warm = Seconds(100)});
  pool.use(kPeak);
  pool.rest(0.25);
  pool.seen.sibling_bytes = kPeak;
  pool.rest(2);
  EXPECT_EQ(pool.now.resident, kPeak);
}

TEST_F(ResidencyPolicy, IdlePagesAreWatchedCloselyInAContainerThatIsNearlyFull) {
  SimulatedPool pool({.memory = kRam, .keep_warm = Seconds(100)});
  pool.use(kPeak);
  for (const double seconds : {0.1, 5.0}) {
    pool.rest(seconds);
    EXPECT_LT(pool.policy.polls.next(pool.now, true, 30 * kMiB).value().count(), 0.002);
    EXPECT_GT(pool.policy.polls.next(pool.now, true, 3000 * kMiB).value().count(), 0.003);
  }
}

TEST_F(ResidencyPolicy, AsksOnceForPollsAndOnceMoreForFasterOnes) {
  use(kMiB / 2);
  EXPECT_FALSE(policy.polls.is_needed(now));
  use(2 * kMiB);
  EXPECT_TRUE(policy.polls.is_needed(now));
  EXPECT_FALSE(policy.polls.is_needed(now));
  const Seconds slow = policy.polls.next(now, true).value();
  use(20 * kMiB);
  EXPECT_TRUE(policy.polls.is_needed(now));
  EXPECT_FALSE(policy.polls.is_needed(now));
  EXPECT_LT(policy.polls.next(now, true).value(), slow);
}

TEST_F(ResidencyPolicy, ALongLoopIsPolledLessOftenUntilTheProcessGrowsElsewhereOrTheLoopEnds) {
  const auto wait_after_loop_of = [&](double seconds) {
    Seconds wait{};
    for (Seconds passed{}; passed.count() < seconds; passed += wait) {
      use(64 * kMiB);
      poll_after(wait.count());
      wait = policy.polls.next(now, true).value();
    }
    return wait.count();
  };
  const double quick = wait_after_loop_of(0.3);
  EXPECT_NEAR(wait_after_loop_of(10), 8 * quick, quick / 100);
  seen.other_bytes = 20 * kMiB;
  EXPECT_LE(wait_after_loop_of(0.001), quick);
  EXPECT_NEAR(wait_after_loop_of(10), 8 * quick, quick / 100);
  rest(2);
  EXPECT_FALSE(policy.polls.next(now, false));
  EXPECT_LE(wait_after_loop_of(0.3), quick);
}

TEST_F(ResidencyPolicy, PollsEndOnceNothingCanGoAndNoRequestCame) {
  allocate(kPeak);
  poll_after(0.01);
  EXPECT_TRUE(policy.polls.next(now, false));
  EXPECT_TRUE(policy.polls.is_on());
  poll_after(0.4);
  EXPECT_TRUE(policy.polls.next(now, false)) << "this may be one long operation of a loop";
  poll_after(0.4);
  poll_after(0.4);
  EXPECT_FALSE(policy.polls.next(now, false));
  EXPECT_FALSE(policy.polls.is_on());
  deallocate(kPeak);
  EXPECT_TRUE(policy.polls.is_needed(now));
}

TEST_F(ResidencyPolicy, ALargeBlockIsLazyUntilOneOfItsKindHasBeenSeen) {
  EXPECT_EQ(policy.fill.choose(kMiB, false), Fill::Warm);
  policy.fill.note_density(4 * kMiB, false, 1);
  EXPECT_EQ(policy.fill.choose(7 * kMiB, false), Fill::Warm);
  EXPECT_EQ(policy.fill.choose(8 * kMiB, false), Fill::Lazy);
  EXPECT_EQ(policy.fill.choose(4 * kMiB, true), Fill::Lazy);
  for (const std::size_t bytes : {31 * kMiB, 32 * kMiB})
    policy.fill.note_density(bytes, false, 0.4);
  EXPECT_EQ(policy.fill.choose(31 * kMiB, false), Fill::AsIs);
  EXPECT_EQ(policy.fill.choose(32 * kMiB, false), Fill::Lazy);
  EXPECT_EQ(detail::ResidencyPolicy({.memory = {}}).fill.choose(kPeak, false), Fill::Warm);
}

TEST_F(ResidencyPolicy, BlocksOfWhichOnlySomeAreFilledKeepTheirPages) {
  for (const double share : {1.0, 0.0, 0.0}) policy.fill.note_density(kPeak, false, share);
  EXPECT_EQ(policy.fill.choose(kPeak, false), Fill::AsIs);
  compute(2);
  policy.fill.note_density(kPeak, false, 0);
  EXPECT_EQ(policy.fill.choose(kPeak, false), Fill::Lazy);
}

TEST_F(ResidencyPolicy, ASparseBlockIsBriefUntilTimePassesOrOthersGrow) {
  constexpr std::uintptr_t kBlock = 4096;
  policy.fill.note_sparse_block(kBlock, now.busy);
  use(kMiB);
  EXPECT_TRUE(policy.fill.is_brief(kBlock));
  EXPECT_FALSE(policy.fill.is_brief(2 * kBlock));
  use(16 * kMiB);
  EXPECT_FALSE(policy.fill.is_brief(kBlock));
  policy.fill.note_sparse_block(kBlock, now.busy);
  compute(2);
  EXPECT_FALSE(policy.fill.is_brief(kBlock));
  policy.fill.note_sparse_block(kBlock, now.busy);
  poll_after(0.01);
  EXPECT_TRUE(policy.fill.is_brief(kBlock));
  seen.other_bytes = 16 * kMiB;
  poll_after(0.01);
  EXPECT_FALSE(policy.fill.is_brief(kBlock));
}

TEST_F(ResidencyPolicy, TwoBriefSparseBlocksMakeScratchUnlessTheyAreZeroed) {
  for (const Fill expected : {Fill::Lazy, Fill::Scratch}) {
    for (const bool is_zeroed : {false, true}) policy.fill.note_density(kPeak, is_zeroed, 0, true);
    EXPECT_EQ(policy.fill.choose(kPeak, false), expected);
    EXPECT_EQ(policy.fill.choose(kPeak, true), Fill::Lazy);
  }
}

TEST_F(ResidencyPolicy, ALoopWithALastingSparseBlockAmongBriefOnesIsMisjudgedOnce) {
  for (int step = 0; step < 4; ++step) {
    for (int brief = 0; brief < 10; ++brief) policy.fill.note_density(kPeak, false, 0, true);
    EXPECT_EQ(policy.fill.choose(kPeak, false), step == 0 ? Fill::Scratch : Fill::Lazy);
    policy.fill.note_density(kPeak, false, 0, false);
  }
  for (int brief = 0; brief < 22; ++brief) policy.fill.note_density(kPeak, false, 0, true);
  EXPECT_EQ(policy.fill.choose(kPeak, false), Fill::Scratch);
}

TEST_F(ResidencyPolicy, PollsSlowlyWhileTheProcessSleeps) {
  SimulatedPool pool({.memory = kRam, .keep_warm = Seconds(100)});
  pool.use(40 * kMiB);
  pool.poll_after(0.01);
  const Seconds while_active = pool.policy.polls.next(pool.now, true).value();
  pool.rest(2);
  EXPECT_GT(pool.policy.polls.next(pool.now, true).value(), 4 * while_active);
}

TEST_F(ResidencyPolicy, HugePagesFollowTheKernelsSetting) {
  const detail::ResidencyPolicy always({.memory = {.huge_pages = detail::HugePages::Always}});
  const detail::ResidencyPolicy never({.memory = {.huge_pages = detail::HugePages::Never}});
  detail::FrameReuse reuse;
  EXPECT_TRUE(always.huge_pages.starts_huge(false));
  EXPECT_TRUE(policy.huge_pages.starts_huge(true));
  EXPECT_FALSE(policy.huge_pages.starts_huge(false));
  EXPECT_FALSE(never.huge_pages.starts_huge(true));
  EXPECT_FALSE(never.huge_pages.is_earned(reuse, detail::kPagesPerFrame, true));
}

TEST_F(ResidencyPolicy, AFrameEarnsAHugePageInALaterCycleOrByMuchReuse) {
  const auto uses_to_earn = [&](detail::FrameReuse reuse, bool is_from_earlier_cycle) {
    int uses = 1;
    while (uses < 1000 &&
           !policy.huge_pages.is_earned(reuse, detail::kPagesPerFrame, is_from_earlier_cycle))
      ++uses;
    return uses;
  };
  EXPECT_EQ(uses_to_earn({}, true), 1);
  EXPECT_EQ(uses_to_earn({}, false), 8);
  EXPECT_EQ(uses_to_earn({.has_failed = true}, true), 8);
}

TEST_F(ResidencyPolicy, WithoutAMarkedLoopHugePagesComeAtAPaceOfFourASecond) {
  const auto frames_made_huge = [&] {
    int frames = 0;
    for (detail::FrameReuse earned{.pages = {UINT32_MAX}};
         frames < 1000 && policy.huge_pages.is_earned(earned, detail::kPagesPerFrame, false);
         ++frames) {
      policy.huge_pages.note_made_huge();
    }
    return frames;
  };
  EXPECT_NEAR(frames_made_huge(), 16, 1);
  compute(2);
  EXPECT_NEAR(frames_made_huge(), 8, 1);
  policy.end_cycle(now);
  EXPECT_EQ(frames_made_huge(), 1000);
}

TEST_F(ResidencyPolicy, BetsOnHugePagesOnlyInALoopAndInProportionToThoseThatItHas) {
  EXPECT_FALSE(policy.huge_pages.may_bet(8, 0));
  policy.end_cycle(now);
  EXPECT_FALSE(policy.huge_pages.may_bet(0, 0));
  EXPECT_TRUE(policy.huge_pages.may_bet(8, 2));
  EXPECT_FALSE(policy.huge_pages.may_bet(8, 3));
}

TEST_F(ResidencyPolicy, ABudgetCapsTheAllowanceAndCountsSomeHolesUntilTheLastResort) {
  const detail::ResidencyPolicy capped({.memory = kRam, .budget_bytes = 160 * kMiB});
  EXPECT_EQ(capped.retention.allowance_with(kPeak).for_frames, 160 * kMiB);
  EXPECT_EQ(capped.retention.allowance_with(kPeak).for_holes, 160 * kMiB);
  EXPECT_EQ(capped.retention.budget_spent({90 * kMiB, 50 * kMiB, 52 * kMiB}, false), 52 * kMiB);
  EXPECT_EQ(capped.retention.budget_spent({90 * kMiB, 50 * kMiB, 80 * kMiB}, false), 60 * kMiB);
  EXPECT_EQ(capped.retention.budget_spent({90 * kMiB, 50 * kMiB, 80 * kMiB}, true), 50 * kMiB);
}

TEST_F(ResidencyPolicy, APlanIsAllowedItsSpanUpToTheMostForAPlan) {
  use(kPeak);
  policy.retention.note_plan(415 * kMiB);
  EXPECT_EQ(policy.retention.allowance().for_frames, 415 * kMiB);
  policy.retention.note_plan(2 * kPeak);
  EXPECT_EQ(policy.retention.allowance().for_frames, kPeak * 21 / 20 + 6 * kMiB);
}

TEST_F(ResidencyPolicy, ADeviceIsAllowedMoreWhileItsLoopKeepsMoving) {
  detail::ResidencyPolicy device({.memory = {.remap_stalls_device = true}});
  device.note_request({.resident = kPeak, .busy = kPeak}, 0);
  const auto slack_after = [&](int cycles, std::size_t moved_bytes) {
    for (int cycle = 0; cycle < cycles; ++cycle)
      device.retention.device_slack().note_warm_moves(moved_bytes, kPeak);
    return device.retention.allowance_with(kPeak).for_frames - kPeak - 4 * kMiB;
  };
  EXPECT_EQ(slack_after(1, 0), kPeak / 64);
  EXPECT_EQ(slack_after(1, kPeak), kPeak / 32);
  EXPECT_LT(slack_after(200, 0), kPeak / 60);
  EXPECT_EQ(slack_after(40, kPeak), kPeak / 11);
  EXPECT_GT(slack_after(40, kPeak), kPeak / 2);
}

TEST_F(ResidencyPolicy, OnlyTheLastCycleSaysWhetherTheLoopIsFragmented) {
  policy.note_request({.resident = 2 * kPeak, .busy = kPeak, .pinned = 2 * kPeak}, 0);
  policy.end_cycle(now);
  EXPECT_TRUE(policy.retention.is_fragmented(kPeak));
  use(kPeak);
  policy.end_cycle(now);
  EXPECT_FALSE(policy.retention.is_fragmented(kPeak));
}

TEST_F(ResidencyPolicy, PagesThatAreBusyAboveTheFloorAreNoSignOfFragments) {
  use(2 * kPeak);
  policy.end_cycle(now);
  EXPECT_FALSE(policy.retention.is_fragmented(kPeak));
}

}  // namespace
}  // namespace tenure::test
