#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <vector>

#include "support/child.hpp"
#include "support/huge_pages.hpp"
#include "swap/give_up.hpp"
#include "swap/swap_rig.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20;

std::vector<std::byte*> make_marked(SwapRig& rig, std::size_t count, std::size_t bytes) {
  std::vector<std::byte*> blocks;
  while (blocks.size() < count) mark(blocks.emplace_back(rig.allocate(bytes)), bytes, 1);
  return blocks;
}

void free_all(SwapRig& rig, const std::vector<std::byte*>& blocks) {
  for (std::byte* const block : blocks) rig.free(block);
}

std::size_t bytes_on_disk() {
  struct stat status {};
  EXPECT_EQ(fstat(detail::PrivateFile::first_descriptor_from(0), &status), 0);
  return static_cast<std::size_t>(status.st_blocks) * 512;
}

TEST(Swapper, AsksForHugePagesOnlyWhereOneIsAFrame) {
  SwapRig rig(40);
  std::byte* const block = rig.allocate(kFrame);
  mark(block, kFrame, 7);
  EXPECT_EQ(is_advised_huge(block), has_huge_frames());
  rig.free(block);
}

TEST(Swapper, HoldsNoMoreThanItsBudgetAndFollowsItDown) {
  SwapRig rig(40);
  std::byte* const block = rig.allocate(100 * kFrame);
  for (std::size_t frame = 0; frame < 100; ++frame) {
    mark(block + frame * kFrame, kFrame, 7);
    ASSERT_LE(rig.swapper.stats().use.held_bytes, 40 * kFrame);
  }
  rig.budget = 15;
  EXPECT_LE(rig.swapper.follow_limit().held_bytes, 15 * kFrame);
  EXPECT_TRUE(has_mark(block, 100 * kFrame, 7));
  rig.free(block);
}

TEST(Swapper, WritesWhatIsOnlyReadOnce) {
  SwapRig rig(20);
  const std::vector<std::byte*> blocks = make_marked(rig, 10, 8 * kMebibyte);
  for (int pass = 0; pass < 5; ++pass) {
    for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, 8 * kMebibyte, 1));
  }
  EXPECT_LE(rig.swapper.stats().written_bytes, 80 * kMebibyte);
  EXPECT_GT(rig.swapper.stats().read_bytes, 160 * kMebibyte);
  free_all(rig, blocks);
}

TEST(Swapper, NeverWritesZerosThatWereOnlyRead) {
  SwapRig rig(12);
  std::byte* const block = rig.allocate(60 * kFrame, 0, /*is_zeroed=*/true);
  for (int pass = 0; pass < 2; ++pass) EXPECT_TRUE(has_mark(block, 60 * kFrame, 0));
  EXPECT_EQ(rig.swapper.stats().written_bytes, 0U);
  rig.free(block);
}

TEST(Swapper, ReadsALoopAheadAndKeepsMostOfWhatFits) {
  constexpr std::size_t kBlocks = 100;
  SwapRig rig(75);
  const std::vector<std::byte*> blocks = make_marked(rig, kBlocks, kFrame);
  const auto run_passes = [&] {
    for (int pass = 0; pass < 4; ++pass) {
      for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 1));
    }
    return rig.swapper.stats();
  };
  const detail::SwapStats warm = run_passes();
  const detail::SwapStats after = run_passes();
  EXPECT_LE(after.unforeseen_reads - warm.unforeseen_reads, 4U);
  // Giving up what was used least recently would read all of them in each pass.
  EXPECT_LE(after.read_bytes - warm.read_bytes, 4 * kBlocks * kFrame / 2);
  free_all(rig, blocks);
}

TEST(Swapper, MediumBlocksShareFramesAndFillEachOthersGaps) {
  constexpr std::size_t kBytes = 1152 << 10;
  SwapRig rig(100);
  std::vector<std::byte*> kept;
  for (int step = 0; step < 64; ++step) {
    std::byte* const temporary = rig.allocate(kBytes);
    mark(temporary, kBytes, 2);
    mark(kept.emplace_back(rig.allocate(kBytes)), kBytes, 1);
    rig.free(temporary);
  }
  EXPECT_LE(rig.swapper.stats().use.live_bytes, 64 * kBytes + 2 * kFrame);
  free_all(rig, kept);
}

TEST(Swapper, TakesNoFaultOnceALoopHasFittedForAWhile) {
  SwapRig rig(100);
  const auto run_step = [&] { free_all(rig, make_marked(rig, 8, 3 * kMebibyte)); };
  run_step();
  rig.swapper.tend(detail::Seconds(1));
  rig.swapper.tend(detail::Seconds(60));
  run_step();
  const std::size_t faults = rig.swapper.stats().faults;
  for (int step = 0; step < 5; ++step) run_step();
  EXPECT_EQ(rig.swapper.stats().faults, faults);
}

TEST(Swapper, GivesBackMemoryAndDiskSpaceThatStayUnused) {
  SwapRig rig(20);
  free_all(rig, make_marked(rig, 10, 8 * kMebibyte));
  EXPECT_GE(bytes_on_disk(), 40 * kMebibyte);
  for (int second = 1; second < 20; ++second) {
    (void)rig.swapper.follow_limit();
    rig.swapper.tend(detail::Seconds(second));
  }
  EXPECT_LE(rig.swapper.stats().use.held_bytes, 2 * kFrame);  // those may still be being written
  EXPECT_LE(bytes_on_disk(), 3 * kFrame);
}

TEST(Swapper, PassesItsBudgetWhileTheDiskIsFullAndLosesNothing) {
  SwapRig rig(20);
  DiskFaults::disk_bytes = 30 * kFrame;
  const std::vector<std::byte*> blocks = make_marked(rig, 100, kFrame);
  for (std::uint64_t pass = 1; pass < 4; ++pass) {
    for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, pass));
    for (std::byte* const block : blocks) mark(block, kFrame, pass + 1);
  }
  EXPECT_EQ(rig.disk_error, ENOSPC);
  EXPECT_TRUE(rig.swapper.follow_limit().is_stuck);

  DiskFaults::disk_bytes = SIZE_MAX;
  while (rig.swapper.follow_limit().is_stuck) usleep(10'000);
  EXPECT_LE(rig.swapper.follow_limit().held_bytes, 20 * kFrame);
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 4));
  free_all(rig, blocks);
}

TEST(Swapper, GoesOnIfNoWriteEverSucceeds) {
  SwapRig rig(12);
  DiskFaults::period = 1;
  const std::vector<std::byte*> blocks = make_marked(rig, 60, kFrame);
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 1));
  EXPECT_EQ(rig.disk_error, EIO);
  free_all(rig, blocks);
}

TEST(Swapper, AReadThatFailsForGoodEndsTheProcessWithAMessage) {
  const auto run = [] {
    SwapRig rig(12);
    const std::vector<std::byte*> blocks = make_marked(rig, 30, kFrame);
    for (const std::byte* const block : blocks) (void)has_mark(block, kFrame, 1);
    DiskFaults::period = 1;
    for (const std::byte* const block : blocks) (void)has_mark(block, kFrame, 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(detail::kExitCodeOfGivingUp),
              "cannot page in from /var/tmp \\(Input/output error\\); check");
}

TEST(Swapper, BringsEverythingBackForGoodOncePagingIsUnsafe) {
  SwapRig rig(12);
  const std::vector<std::byte*> blocks = make_marked(rig, 40, kFrame);
  std::byte* const zeros = rig.allocate(40 * kFrame, 0, /*is_zeroed=*/true);
  rig.is_paging_safe = false;
  for (std::byte* const block : blocks) mark(block, kFrame, 2);
  ASSERT_TRUE(rig.swapper.has_stopped());
  EXPECT_EQ(detail::resident_bytes_of_frame(detail::address_of(zeros)), 0U);

  const detail::SwapStats before = rig.swapper.stats();
  (void)rig.swapper.follow_limit();
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 2));
  EXPECT_TRUE(has_mark(zeros, 40 * kFrame, 0));
  EXPECT_EQ(rig.swapper.stats().faults, before.faults);
  EXPECT_EQ(rig.allocate(kFrame), nullptr);
  free_all(rig, blocks);
  rig.free(zeros);
}

TEST(Swapper, PlacesThatAChildCouldReadAreUsedAgainOnceItHasEnded) {
  SwapRig rig(12);
  const std::vector<std::byte*> blocks = make_marked(rig, 40, kFrame);
  for (std::uint64_t epoch = 2; epoch < 12; ++epoch) {
    const pid_t child = rig.fork();
    if (child == 0) _exit(has_mark(blocks[0], kFrame, epoch - 1) ? 0 : 1);
    for (std::byte* const block : blocks) mark(block, kFrame, epoch);
    EXPECT_EQ(wait_for(child), 0);
  }
  EXPECT_LE(bytes_on_disk(), kFrame * 3 * 40);
  free_all(rig, blocks);
}

TEST(Swapper, AChildReservesNoDiskSpaceForWhatItHasInherited) {
  SwapRig rig(12);
  const std::vector<std::byte*> blocks = make_marked(rig, 60, kFrame);
  DiskFaults::disk_bytes = 10 * kFrame;
  const pid_t child = rig.fork();
  if (child == 0) _exit(rig.allocate(kFrame) != nullptr ? 0 : 1);
  EXPECT_EQ(wait_for(child), 0);
  free_all(rig, blocks);
}

TEST(Swapper, AChildThatWasMadeBehindItsBackIsEndedBeforeItCanWrite) {
  SwapRig rig(12);
  const std::vector<std::byte*> blocks = make_marked(rig, 30, kFrame);
  EXPECT_EXIT(mark(blocks[0], kFrame, 2), testing::ExitedWithCode(detail::kExitCodeOfGivingUp),
              "by a bare system call");
  EXPECT_TRUE(has_mark(blocks[0], kFrame, 1));
  free_all(rig, blocks);
}

TEST(Swapper, RefusesToFreeWhatIsNoLiveBlock) {
  SwapRig rig(12);
  std::byte* const block = rig.allocate(20 * kFrame);
  EXPECT_FALSE(rig.swapper.free(block + 64));
  EXPECT_FALSE(rig.swapper.free(block + 4 * kFrame));
  EXPECT_TRUE(rig.swapper.free(block));
  EXPECT_FALSE(rig.swapper.free(block));
}

}  // namespace
}  // namespace tenure::test
