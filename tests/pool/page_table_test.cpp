#include "workspace/pool/page_table.hpp"

#include <gmock/gmock.h>

#include <random>

#include "pool/fake_pages.hpp"
#include "pool/page_model.hpp"

namespace tenure::test {
namespace {

using detail::kFrameBytes;
using detail::kPageBytes;
using detail::PageSize;
using ::testing::ElementsAre;

struct PageTable : ::testing::Test, FakePages {
  void TearDown() override { EXPECT_TRUE(table.is_consistent()); }
};

TEST_F(PageTable, AShortfallCountsColdPagesAndAlsoTheFramesWithoutMemory) {
  make_idle(pages_at(500, 4));
  table.prepare(pages_at(500, 20));
  const auto shortfall = table.mark_busy(pages_at(500, 20));
  EXPECT_EQ(shortfall.cold_bytes, 16 * kPageBytes);
  EXPECT_EQ(shortfall.cold_bytes_in_frames, 8 * kPageBytes + kFrameBytes);
  table.mark_idle(pages_at(500, 20));
  EXPECT_EQ(counts(), (PageCounts{4, 0, 0}));
}

TEST_F(PageTable, ACommitAsksOnlyForRunsWithoutMemoryAndCountsThoseBeforeAFailure) {
  make_idle(frames_at(2));
  table.prepare(frames_at(0, 5));
  system.commits_left = 1;
  EXPECT_THROW(table.commit(frames_at(0, 5), PageSize::Small), std::bad_alloc);
  EXPECT_EQ(table.holdings().resident, 3 * kFrameBytes);
  system.commits_left = 1;
  table.commit(frames_at(0, 5), PageSize::Small);
  EXPECT_THAT(system.calls, ElementsAre("commit 0+1024", "commit 1536+1024"));
}

TEST_F(PageTable, AFrameIsHugeOnlyIfItHadNoMemoryAndTheSystemAgrees) {
  make_busy(pages_at(0, 1), PageSize::Huge);
  EXPECT_EQ(counts(), (PageCounts{512, 1, 512}));
  make_busy(pages_at(512, 1));
  make_busy(pages_at(513, 1), PageSize::Huge);
  system.has_huge_pages = false;
  make_busy(pages_at(1024, 1), PageSize::Huge);
  EXPECT_EQ(counts(), (PageCounts{515, 4, 515}));
  EXPECT_EQ(table.huge_frames(), 1);
}

TEST_F(PageTable, ABetIsOpenUntilItsFrameIsNextIdle) {
  make_busy(pages_at(0, 2), PageSize::HugeOnBet);
  table.mark_idle(pages_at(0, 1));
  EXPECT_EQ(table.open_bets(), 1);
  EXPECT_EQ(table.huge_frames(), 0);
  table.mark_idle(pages_at(1, 1));
  EXPECT_EQ(table.open_bets(), 0);
  EXPECT_EQ(table.huge_frames(), 1);
}

TEST_F(PageTable, AMoveTakesAFramesMemoryAndHistoryEvenToAnotherRegion) {
  add_region(frames_at(10, 2));
  make_idle(frames_at(1), PageSize::Huge);
  table.frame_at(frames_at(1).address).reuse.pages.count = 5;
  table.prepare(frames_at(11));
  ASSERT_TRUE(table.move(frames_at(1).address, frames_at(11).address));
  EXPECT_THAT(system.calls, ElementsAre("move 512 to 5632"));
  EXPECT_EQ(table.cold_bytes(frames_at(1)), kFrameBytes);
  EXPECT_EQ(table.frame_at(frames_at(11).address).page_size, PageSize::Huge);
  EXPECT_EQ(table.frame_at(frames_at(11).address).reuse.pages.count, 5);
  EXPECT_EQ(table.traffic().moved, kFrameBytes);

  table.tidy();  // which ends the charge for where it was
  EXPECT_THAT(system.calls, ::testing::Contains("release 0+1024"));
}

TEST_F(PageTable, ARefusedFrameStaysResidentAndIsNotOfferedUntilATidyOrAFree) {
  make_idle(frames_at(0, 2));
  system.releases = false;
  table.release_frames(frames_at(0, 2));
  EXPECT_EQ(counts(), (PageCounts{1024, 0, 0}));
  EXPECT_FALSE(table.can_release());
  make_idle(pages_at(0, 1));
  EXPECT_THAT(offer(8), ElementsAre(0, 1));
  table.tidy();
  EXPECT_THAT(offer(8), ElementsAre(0, 2));
}

TEST_F(PageTable, AKeptBlockPinsOnlyItsOwnPagesOnceHolesAreReleased) {
  make_busy(pages_at(100, 3), PageSize::Huge);
  EXPECT_TRUE(table.can_release());
  table.release_holes(1);
  EXPECT_THAT(system.calls, ElementsAre("release 0+100", "release 103+409"));
  EXPECT_EQ(counts(), (PageCounts{3, 3, 3}));
  EXPECT_EQ(table.huge_frames(), 0);
  EXPECT_FALSE(table.can_release());
}

TEST_F(PageTable, HolesGoFromTheTopUntilEnoughHave) {
  make_busy(frames_at(0, 4));
  for (const std::size_t first : {0, 512, 1024}) table.mark_idle(pages_at(first, 10));
  table.release_holes(20 * kPageBytes);
  EXPECT_THAT(system.calls, ElementsAre("release 1024+10", "release 512+10"));
}

TEST_F(PageTable, RefusedHolesAreNotTriedAgainUntilATidy) {
  make_busy(pages_at(0, 1), PageSize::Huge);
  system.releases = false;
  for (int round = 0; round < 2; ++round) table.release_holes(SIZE_MAX);
  EXPECT_THAT(system.calls, ElementsAre("release 1+511"));
  EXPECT_FALSE(table.can_release());
  table.tidy();
  EXPECT_TRUE(table.can_release());
}

TEST_F(PageTable, OffersTheHighestRunOfIdleFramesAndSparedOnesLast) {
  make_idle(frames_at(0, 7));
  make_busy(pages_at(512, 1));
  EXPECT_THAT(offer(0), ElementsAre(6, 1));
  EXPECT_THAT(offer(2), ElementsAre(5, 2));
  EXPECT_THAT(offer(8), ElementsAre(2, 5));
  table.spare(pages_at(5 * 512 + 511, 2));
  EXPECT_THAT(offer(8), ElementsAre(2, 3));
  table.release_frames(frames_at(2, 3));
  EXPECT_THAT(offer(8), ElementsAre(0, 1));
  table.release_frames(frames_at(0));
  EXPECT_THAT(offer(8), ElementsAre(5, 2));
}

TEST_F(PageTable, TheColdRunAroundAFrameIsAlignedAndWithinTheRegion) {
  const auto run_around = [&](std::size_t frame, std::size_t most_frames) {
    const detail::Extent run =
        table.cold_run_around(frames_at(frame).address, most_frames * kFrameBytes);
    return std::array{(run.address - fake_addresses()) / kFrameBytes, run.bytes / kFrameBytes};
  };
  EXPECT_THAT(run_around(5, 2), ElementsAre(4, 2));
  EXPECT_THAT(run_around(5, 16), ElementsAre(0, 8));
  make_idle(frames_at(1));
  EXPECT_THAT(run_around(5, 8), ElementsAre(4, 4));
  EXPECT_THAT(run_around(2, 8), ElementsAre(2, 2));
  EXPECT_THAT(run_around(0, 8), ElementsAre(0, 1));
}

TEST_F(PageTable, AColdRunIsTheFirstWholeFramesWithoutMemory) {
  make_idle(pages_at(512, 1));
  make_idle(pages_at(2048, 1));
  const auto run = table.first_cold_run(pages_at(1, 0).address, 7 * kFrameBytes);
  EXPECT_EQ(detail::address_of(run.data()), frames_at(2).address);
  EXPECT_EQ(run.size(), 2 * kFrameBytes);
  EXPECT_TRUE(table.first_cold_run(pages_at(1, 0).address, 2 * kFrameBytes).empty());
}

TEST_F(PageTable, UnmappedAddressesMayGoToAnotherRegionAndTheLastEndTheirOwn) {
  table.unmap(table.first_cold_run(frames_at(2).address, 6 * kFrameBytes));
  EXPECT_EQ(table.reserved_bytes(), 2 * kFrameBytes);
  EXPECT_EQ(detail::owner_of(detail::pointer_to(frames_at(3).address)), nullptr);
  add_region(frames_at(3));
  make_busy(frames_at(3));
  table.unmap(table.first_cold_run(frames_at(0).address, 2 * kFrameBytes));
  EXPECT_THAT(system.calls, ElementsAre("unmap 0+1024", "destroy 0+4096"));
  EXPECT_EQ(table.reserved_bytes(), kFrameBytes);
  EXPECT_EQ(counts(), (PageCounts{512, 512, 512}));
}

TEST_F(PageTable, FramesHaveTheirOwnerFromTheirPreparationUntilTheTableGoes) {
  const std::byte* const address = detail::pointer_to(frames_at(1).address);
  {
    FakePages other;
    other.table.prepare(frames_at(0));
    EXPECT_EQ(detail::owner_of(address), nullptr);
    other.table.prepare(pages_at(511, 2));
    EXPECT_EQ(detail::owner_of(address), &detail::scoped_owner());
  }
  EXPECT_EQ(detail::owner_of(address), nullptr);
}

TEST_F(PageTable, ASpanCountsEachFrameThatWasBusyInItsCycleOnce) {
  make_busy(pages_at(0, 1));
  for (int round = 0; round < 2; ++round) make_idle(pages_at(1023, 2));
  table.end_cycle();
  EXPECT_EQ(table.last_span(), 3 * kFrameBytes);
  EXPECT_EQ(table.span(), kFrameBytes);
  table.mark_idle(pages_at(0, 1));
  make_idle(pages_at(511, 2));
  EXPECT_EQ(table.span(), 2 * kFrameBytes);
}

/// Makes one random call of both. The system refuses a quarter of them.
void change_pages_at_random(FakePages& pages, PageModel& model, std::vector<detail::Extent>& live,
                            std::mt19937& random) {
  const bool agrees = random() % 4 != 0;
  pages.system = {.releases = agrees, .moves = agrees, .has_huge_pages = agrees};
  const std::size_t frame = random() % FakePages::kFrames;
  const PageModel::Pages in_frame = PageModel::of(frames_at(frame));
  const auto call = random() % 8;
  if (call < 3) {
    const std::size_t first = random() % model.busy.size();
    const std::size_t count = 1 + random() % (call == 0 ? 1200 : 40);
    const detail::Extent extent = pages_at(first, std::min(count, model.busy.size() - first));
    if ((model.busy & PageModel::of(extent)).any()) return;
    const bool wants_huge = random() % 3 == 0;
    EXPECT_EQ(pages.table.cold_bytes(extent), model.added_by(extent, false).count() * kPageBytes);
    pages.make_busy(extent, wants_huge ? PageSize::Huge : PageSize::Small);
    model.resident |= model.added_by(extent, wants_huge && agrees);
    model.busy |= PageModel::of(extent);
    live.push_back(extent);
  } else if (call < 5 && !live.empty()) {
    std::swap(live[random() % live.size()], live.back());
    pages.table.mark_idle(live.back());
    model.busy ^= PageModel::of(live.back());
    live.pop_back();
  } else if (call == 5) {
    pages.table.release_holes(SIZE_MAX);
    if (agrees) model.resident ^= model.releasable_holes();
  } else if (call == 6 && (model.busy & in_frame).none()) {
    pages.table.release_frames(frames_at(frame));
    if (agrees) model.resident &= ~in_frame;
  } else if (const auto [source, found] = model.highest_idle();
             found != 0 && (model.resident & in_frame).none()) {
    EXPECT_EQ(pages.table.move(frames_at(source).address, frames_at(frame).address), agrees);
    if (agrees) model.move(source, frame);
  }
  if (!agrees) pages.table.tidy();
}

TEST_F(PageTable, AgreesWithAModelOverRandomCallsInEachUnitOfRelease) {
  for (const std::size_t unit : {kPageBytes, 16 * kPageBytes, kFrameBytes}) {
    FakePages pages({.is_private_ram = true, .release_bytes = unit});
    pages.table.prepare(frames_at(0, kFrames));
    PageModel model{.release_bytes = unit};
    std::vector<detail::Extent> live;
    std::mt19937 random(14);
    for (int step = 0; step < 1000; ++step) {
      SCOPED_TRACE(fmt::format("step {} in units of {}", step, unit));
      change_pages_at_random(pages, model, live, random);
      ASSERT_TRUE(pages.table.is_consistent());
      ASSERT_EQ(pages.counts(), model.counts());
      ASSERT_EQ(pages.offer(1), model.highest_idle());
    }
  }
}

}  // namespace
}  // namespace tenure::test
