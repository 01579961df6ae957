#include "limit/overdraft.hpp"

#include <gtest/gtest.h>

#include "os/ranked_mutex.hpp"

namespace tenure::test {
namespace {

using detail::Overdraft;
using detail::Seconds;

TEST(Overdraft, IsToldOnceWhenTheProcessHasStoppedGrowing) {
  Overdraft overdraft(/*is_of_container=*/false);
  for (std::size_t second = 1; second <= 8; ++second)
    EXPECT_FALSE(overdraft.observe(true, {100 * second}, Seconds(second)));
  EXPECT_TRUE(overdraft.is_on());
  EXPECT_EQ(overdraft.observe(true, {700}, Seconds(12)).value().unpageable_bytes, 800U);
  EXPECT_FALSE(overdraft.observe(true, {5000}, Seconds(100)));
  EXPECT_FALSE(overdraft.take_note());
}

TEST(Overdraft, IsToldAfterAWhileEvenIfTheProcessKeepsGrowing) {
  Overdraft overdraft(/*is_of_container=*/false);
  std::size_t second = 0;
  while (!overdraft.observe(true, {std::size_t{1} << second}, Seconds(second))) ++second;
  EXPECT_EQ(second, 21U);
}

TEST(Overdraft, EndsWhenTheCapCanBeKeptAgainAndIsStillToldAtExit) {
  Overdraft overdraft(/*is_of_container=*/false);
  EXPECT_FALSE(overdraft.take_note());
  EXPECT_FALSE(overdraft.observe(true, {500}, Seconds(1)));
  EXPECT_FALSE(overdraft.observe(false, {50}, Seconds(2)));
  EXPECT_FALSE(overdraft.is_on());
  EXPECT_EQ(overdraft.take_note().value().unpageable_bytes, 500U);
}

TEST(Overdraft, InAContainerIsToldAsSoonAsTheOthersHaveHadTimeToPage) {
  Overdraft overdraft(/*is_of_container=*/true);
  EXPECT_FALSE(overdraft.observe(true, {500}, Seconds(1)));
  EXPECT_FALSE(overdraft.observe(false, {50}, Seconds(1.5)));
  EXPECT_FALSE(overdraft.observe(true, {500}, Seconds(3)));
  EXPECT_FALSE(overdraft.has_happened());
  EXPECT_TRUE(overdraft.observe(true, {600}, Seconds(4)));
}

TEST(RankedMutex, MustBeTakenInTheOrderOfRanks) {
  detail::RankedMutex outer(detail::LockRank::Remap);
  detail::RankedMutex inner(detail::LockRank::FramePager);
  const auto take_both = [](detail::RankedMutex& first, detail::RankedMutex& second) {
    const std::lock_guard first_guard(first);
    const std::lock_guard second_guard(second);
    EXPECT_TRUE(first.is_held() && second.is_held());
  };
  take_both(outer, inner);
  EXPECT_FALSE(outer.is_held());
  EXPECT_DEBUG_DEATH(take_both(inner, outer), "out of order");
}

}  // namespace
}  // namespace tenure::test
