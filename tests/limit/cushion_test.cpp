#include "limit/cushion.hpp"

#include <gtest/gtest.h>

namespace tenure::test {
namespace {

constexpr std::size_t kMega = 1'000'000;
constexpr std::size_t kCeiling = 1000 * kMega;

/// One that has seen so many megabytes come in a millisecond.
detail::Cushion after_burst(std::size_t megabytes) {
  detail::Cushion cushion;
  cushion.restart(0, detail::Seconds(1));
  cushion.observe(megabytes * kMega, detail::Seconds(1.001));
  return cushion;
}

TEST(Cushion, IsATwentiethForAProgramThatGrowsSlowly) {
  EXPECT_EQ(after_burst(1).threshold(kCeiling), 950 * kMega);
}

TEST(Cushion, GrowsWithABurstAndShrinksAfterIt) {
  detail::Cushion cushion = after_burst(60);
  EXPECT_LT(cushion.threshold(kCeiling), 850 * kMega);
  cushion.observe(60 * kMega, detail::Seconds(20));
  EXPECT_EQ(cushion.threshold(kCeiling), 950 * kMega);
}

TEST(Cushion, GrowsWithTheTimeThatAStopTakes) {
  detail::Cushion cushion = after_burst(5);
  cushion.note_delay(detail::Seconds(0.03), detail::Seconds(1));
  EXPECT_LT(cushion.threshold(kCeiling), 850 * kMega);
}

TEST(Cushion, IsSmallerWhereNothingIsKilled) {
  detail::Cushion cushion(/*is_fatal=*/false);
  cushion.expect_burst();
  cushion.note_delay(detail::Seconds(0.05), detail::Seconds(1));
  EXPECT_EQ(cushion.threshold(kCeiling), 875 * kMega);
}

TEST(Cushion, IgnoresOneHugePage) {
  detail::Cushion cushion = after_burst(2);
  cushion.note_delay(detail::Seconds(0.05), detail::Seconds(1));
  EXPECT_EQ(cushion.threshold(kCeiling), 950 * kMega);
}

TEST(Cushion, GrowsWithThreadsThatCrowdTheCores) {
  detail::Cushion cushion = after_burst(10);
  cushion.note_threads_per_core(1);
  EXPECT_EQ(cushion.threshold(kCeiling), 950 * kMega);
  EXPECT_FALSE(cushion.is_outrun(kCeiling, 0));
  cushion.note_threads_per_core(8);
  EXPECT_LT(cushion.threshold(kCeiling), 750 * kMega);
  EXPECT_TRUE(cushion.is_outrun(kCeiling, 0));
}

TEST(Cushion, LetsAProgramTakeBackWhatFits) {
  detail::Cushion cushion = after_burst(60);
  cushion.note_paging(750 * kMega, 150 * kMega, kCeiling);
  EXPECT_GT(cushion.threshold(kCeiling), 900 * kMega);
  cushion.note_paging(750 * kMega, 300 * kMega, kCeiling);
  EXPECT_LT(cushion.threshold(kCeiling), 850 * kMega);
}

}  // namespace
}  // namespace tenure::test
