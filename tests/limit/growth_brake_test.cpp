#include "limit/growth_brake.hpp"

#include <gtest/gtest.h>

#include "support/child.hpp"

namespace tenure::test {
namespace {

bool denies_huge_pages() { return prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0) != 0; }

TEST(GrowthBrake, LastsAWhileAndLeavesTheProgramsSettingAsItWas) {
  for (const bool was_denied : {false, true}) {
    in_child([&] {
      ASSERT_EQ(prctl(PR_SET_THP_DISABLE, was_denied ? 1 : 0, 0, 0, 0), 0);
      detail::GrowthBrake brake;
      brake.follow(true, detail::Seconds(10));
      brake.follow(false, detail::Seconds(11));
      EXPECT_TRUE(denies_huge_pages());
      brake.follow(false, detail::Seconds(20));
      EXPECT_EQ(denies_huge_pages(), was_denied);
    });
  }
}

}  // namespace
}  // namespace tenure::test
