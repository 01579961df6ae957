#include "workspace/common/heap_trim_policy.hpp"

#include <gtest/gtest.h>

namespace tenure::test {
namespace {

constexpr std::size_t kHeapMiB = std::size_t{1} << 20;

/// A heap that has held 500 MiB, of which 100 are live. Returns the second of the trim, or 100.
double second_of_trim(double busy_share, std::size_t recent_peak, std::size_t shortage = 0,
                      std::optional<detail::Seconds> keep_warm = {}) {
  detail::HeapTrimPolicy policy(keep_warm);
  policy.begin({});
  for (int quarter = 1; quarter < 400; ++quarter) {
    const detail::Seconds now(quarter / 4.0);
    const detail::Observation seen{
        .now = now, .cpu_time = busy_share * now, .shortage_bytes = shortage};
    if (policy.is_due(seen, 500 * kHeapMiB, 100 * kHeapMiB, recent_peak * kHeapMiB))
      return now.count();
  }
  return 100;
}

TEST(HeapTrimPolicy, TrimsAfterASecondOfRest) { EXPECT_EQ(second_of_trim(0.01, 100), 1); }

TEST(HeapTrimPolicy, WaitsLongerWhileTheProcessIsBusy) { EXPECT_EQ(second_of_trim(1, 100), 8.5); }

TEST(HeapTrimPolicy, LeavesALoopWhatItKeepsNeeding) { EXPECT_EQ(second_of_trim(1, 480), 100); }

TEST(HeapTrimPolicy, DoesNotWaitInAContainerThatIsShort) {
  EXPECT_EQ(second_of_trim(1, 480, 1), 0.25);
}

TEST(HeapTrimPolicy, KeepsMemoryForAsLongAsItIsTold) {
  for (const double busy_share : {0.0, 1.0})
    EXPECT_EQ(second_of_trim(busy_share, 100, 0, detail::Seconds(30)), 30);
}

}  // namespace
}  // namespace tenure::test
