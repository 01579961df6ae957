// What a report says of PyTorch's own allocator.

#include <tenure/report/report.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

namespace tenure {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class AllocatorFindings : public testing::Test {
 protected:
  static constexpr std::size_t kGibibyte = std::size_t{1} << 30;

  static Trace six_live(const AllocatorFigures& figures) {
    return {.blocks = {{0, 1, 6 * kGibibyte}}, .allocator = figures};
  }

  static std::string unwrapped(const Trace& trace) {
    std::string text = report_text(trace);
    std::replace(text.begin(), text.end(), '\n', ' ');
    return text;
  }

  static AllocatorFigures failure(std::size_t asked, std::size_t free) {
    return {.reserved_bytes = 9 * kGibibyte,
            .failures = 2,
            .failed_bytes = asked * kGibibyte,
            .failed_line = "a.py:3",
            .free_at_failure_bytes = free * kGibibyte,
            .reserved_at_failure_bytes = 8 * kGibibyte,
            .live_at_failure_bytes = 6 * kGibibyte};
  }
};

TEST_F(AllocatorFindings, ReservedBytesStandBesideTheFloor) {
  const Trace trace = six_live({.reserved_bytes = 11 * kGibibyte});
  EXPECT_THAT(unwrapped(trace),
              AllOf(HasSubstr("the most in use at once   reserved       11.0 GiB"),
                    HasSubstr("The other 5.0 GiB is fragmentation")));
  EXPECT_THAT(report_json(trace), HasSubstr(R"("reserved_bytes":11811160064)"));
  EXPECT_THAT(unwrapped(six_live({.reserved_bytes = 6 * kGibibyte})), HasSubstr("Little is lost"));
}

TEST_F(AllocatorFindings, OtherTracesHaveNone) {
  EXPECT_THAT(unwrapped(six_live({})), Not(HasSubstr("reserved")));
  EXPECT_THAT(report_json(six_live({})), HasSubstr(R"("reserved_bytes":null)"));
}

TEST_F(AllocatorFindings, AFailureSaysWhetherFragmentationIsToBlame) {
  EXPECT_THAT(unwrapped(six_live(failure(2, 1))),
              AllOf(HasSubstr("asked for 2.0 GiB at a.py:3. The device had 1.0 GiB free."),
                    HasSubstr("reserved 8.0 GiB, of which 6.0 GiB was live and 2.0 GiB was not"),
                    HasSubstr("not in one piece"), HasSubstr("the last of 2 failures")));
  EXPECT_THAT(unwrapped(six_live(failure(7, 1))), HasSubstr("4.0 GiB would be missing"));
  EXPECT_THAT(unwrapped(six_live(failure(2, 5))), HasSubstr("a limit on the process"));
}

TEST_F(AllocatorFindings, AFailureOfTheFirstRequestIsToldWithoutAnyBlock) {
  EXPECT_THAT(unwrapped({.allocator = failure(7, 1)}), HasSubstr("ran out of memory"));
}

TEST_F(AllocatorFindings, ASnapshotWithoutHistorySaysHowToGetOne) {
  EXPECT_THAT(unwrapped(six_live({.lacks_history = 1})),
              AllOf(HasSubstr("_record_memory_history()"), Not(HasSubstr("No loop"))));
}

}  // namespace
}  // namespace tenure
