#include <tenure/report/job_report.hpp>

#include <gmock/gmock.h>

#include <fstream>
#include <functional>
#include <random>
#include <sstream>

#include "job/rises.hpp"
#include "support/scratch_folder.hpp"

namespace tenure::detail::job {
namespace {

std::string stored_journal() {
  std::ostringstream bytes;
  bytes << std::ifstream(TENURE_FIXTURES "/killed.journal", std::ios::binary).rdbuf();
  return bytes.str();
}

TEST(Journal, OneThatIsCutAnywhereIsReadUpToThere) {
  const std::string bytes = stored_journal();
  const journal::Journal whole = journal::parse_journal(bytes).value();
  ASSERT_FALSE(whole.is_torn);
  std::size_t sites = 0;
  for (std::size_t length = 0; length + 8 <= whole.header.used_bytes; length += 13) {
    const auto cut = journal::parse_journal(std::string_view(bytes).substr(0, length));
    ASSERT_EQ(cut.has_value(), length >= sizeof(journal::Header));
    if (!cut) continue;
    ASSERT_TRUE(cut->is_torn);
    ASSERT_GE(cut->sites.size(), sites);
    sites = cut->sites.size();
  }
  EXPECT_GE(sites + 1, whole.sites.size());
}

TEST(Journal, ALaterVersionIsNamed) {
  std::string bytes = stored_journal();
  bytes[journal::kMagic.size()] = 2;
  EXPECT_THAT([&] { (void)journal::parse_journal(bytes); },
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("version 2")));
}

TEST(Journal, OneThatIsDamagedLeavesTheOthersToReportOn) {
  const test::ScratchFolder folder;
  folder.write("1.journal", stored_journal());
  folder.write("2.journal", stored_journal().substr(0, 100));
  EXPECT_THAT(
      JobReport(folder.path(""), 1).text(),
      testing::AllOf(testing::HasSubstr("keeps growing"), testing::HasSubstr("1 of the folder's")));
}

TEST(Rises, ALeakThatCrawledAtTheLimitBeforeItsKillHasNotStopped) {
  EXPECT_THAT(JobReport(TENURE_FIXTURES "/stalled-at-limit", 1).text(),
              testing::AllOf(testing::HasSubstr("killed for lack of memory"),
                             testing::HasSubstr("in a growing cache")));
}

/// From mebibytes in each of 24 windows of a second, which waver by a few samples.
std::optional<Rise> rise_with(const std::function<std::size_t(std::size_t)>& level, unsigned seed,
                              bool has_exited = false) {
  std::mt19937 random(seed);
  std::vector<std::size_t> floors(24);
  for (std::size_t window = 0; window < floors.size(); ++window)
    floors[window] = (level(window) << 20) + (random() % 3 << 18);
  return rise_of(floors, 1000, has_exited);
}

bool goes_on(const std::optional<Rise>& rise) { return rise && !rise->has_stopped; }

TEST(Rises, ALeakIsFoundWithItsRate) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    const Rise rise = rise_with([](std::size_t at) { return 5 * at; }, seed).value();
    EXPECT_FALSE(rise.has_stopped);
    EXPECT_NEAR(rise.bytes_per_second / (1 << 20), 5, 0.5);
    EXPECT_TRUE(
        goes_on(rise_with([](std::size_t at) { return at < 16 ? 0 : 9 * (at - 16); }, seed)));
    EXPECT_TRUE(goes_on(rise_with([](std::size_t at) { return at / 4 * 20; }, seed)));
    EXPECT_TRUE(
        goes_on(rise_with([](std::size_t at) { return at < 22 ? 5 * at : 0; }, seed, true)));
  }
}

TEST(Rises, AStallWhileTwoCopiesAreLiveHidesNoLeak) {
  for (const std::size_t width : {1, 2}) {
    for (std::size_t first = 1; first + width < 24; ++first) {
      const auto level = [&](std::size_t at) {
        return at >= first && at < first + width ? 10 * at : 5 * at;
      };
      const Rise rise = rise_with(level, first, true).value_or(Rise{});
      EXPECT_NEAR(rise.bytes_per_second / (1 << 20), 5, 0.5) << first << " " << width;
      EXPECT_FALSE(rise.has_stopped || rise.was_freed) << first << " " << width;
    }
  }
}

TEST(Rises, LoadsFullCachesAndEpochsAreNone) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    EXPECT_FALSE(goes_on(rise_with([](std::size_t at) { return at < 3 ? 0 : 500; }, seed)));
    for (std::size_t epoch = 2; epoch <= 12; ++epoch)
      EXPECT_FALSE(goes_on(rise_with([&](std::size_t at) { return at % epoch * 30; }, seed)));
    EXPECT_TRUE(rise_with([](std::size_t at) { return 20 * std::min<std::size_t>(at, 14); }, seed)
                    .value()
                    .has_stopped);
  }
}

TEST(Rises, AForkedWorkerThatCopiesPagesGrowsThoughItsSizeStays) {
  const auto worker = std::make_unique<Process>();
  journal::Header& header = worker->journal.header;
  for (journal::Kibibytes second = 0; second < 100; ++second) {
    const journal::Sample sample{.anonymous = 900 << 10, .others = (450 - 2 * second) << 10};
    header.samples.change(std::uint64_t{1000} * second, header.latest, sample);
    header.latest = sample;
  }
  EXPECT_FALSE(unexplained_rise_of(*worker));
  header.is_forked = 1;
  EXPECT_NEAR(unexplained_rise_of(*worker).value().bytes_per_second / (1 << 20), 2, 0.3);
}

}  // namespace
}  // namespace tenure::detail::job
