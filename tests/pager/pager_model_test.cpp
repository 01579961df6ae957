#include "pager/pager_model.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <future>
#include <random>
#include <vector>

namespace tenure::test {
namespace {

/// A loop with a few changes in each round, so that the forecast is both right and wrong.
void run_random_loop(PagerRig& rig, unsigned seed, bool may_fork) {
  std::mt19937 random(seed);
  const auto any_step = [&] {
    const auto bits = random();
    return PagerStep{static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(bits >> 8),
                     static_cast<std::uint8_t>(bits >> 16)};
  };
  std::vector<PagerStep> steps(150);
  std::generate(steps.begin(), steps.end(), any_step);
  PagerModel model(rig, may_fork);
  for (int round = 0; round < 6; ++round) {
    for (const PagerStep step : steps) model.apply(step);
    for (int change = 0; change < 3; ++change) steps[random() % steps.size()] = any_step();
  }
  model.check_all();
}

/// GoogleTest's --gtest_random_seed and --gtest_repeat, with --gtest_shuffle, try others.
unsigned first_seed() {
  return testing::GTEST_FLAG(shuffle) ? 100U * testing::UnitTest::GetInstance()->random_seed() : 0;
}

TEST(PagerModel, OneThreadThatForksFindsItsBytes) {
  for (unsigned seed = first_seed(); seed < first_seed() + 3; ++seed) {
    PagerRig rig(12);
    run_random_loop(rig, seed, /*may_fork=*/true);
    EXPECT_GT(rig.pager.stats().read_bytes, 0U);
    EXPECT_EQ(rig.pager.stats().use.live_bytes, 0U);
  }
}

TEST(PagerModel, ItNeedsNoThreadOfItsOwn) {
  PagerRig rig(12);
  rig.pager.stop_threads();
  run_random_loop(rig, first_seed() + 10, /*may_fork=*/false);
  EXPECT_GT(rig.pager.stats().read_bytes, 0U);
}

TEST(PagerModel, ManyThreadsFindTheirBytes) {
#ifdef TENURE_SANITIZED
  const bool may_fork = false;  // a sanitizer's own locks do not survive a fork among threads
#else
  const bool may_fork = true;
#endif
  PagerRig rig(12);
  std::array<std::future<void>, 6> threads;
  for (unsigned thread = 0; thread < threads.size(); ++thread) {
    threads[thread] = std::async(std::launch::async, run_random_loop, std::ref(rig),
                                 first_seed() + 20 + thread, may_fork && thread < 2);
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_GT(DiskFaults::count, 0U);
}

}  // namespace
}  // namespace tenure::test
