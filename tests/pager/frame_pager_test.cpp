#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <array>
#include <random>
#include <vector>

#include "os/give_up.hpp"
#include "pager/pager_rig.hpp"
#include "support/huge_pages.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20;

std::vector<std::byte*> make_marked(PagerRig& rig, std::size_t count, std::size_t bytes) {
  std::vector<std::byte*> blocks;
  while (blocks.size() < count) mark(blocks.emplace_back(rig.allocate(bytes)), bytes, 1);
  return blocks;
}

void free_all(PagerRig& rig, const std::vector<std::byte*>& blocks) {
  for (std::byte* const block : blocks) rig.free(block);
}

TEST(FramePager, AsksForHugePagesOnlyWhereOneIsAFrame) {
  PagerRig rig(40);
  std::byte* const block = rig.allocate(kFrame);
  mark(block, kFrame, 7);
  EXPECT_EQ(is_advised_huge(block), has_huge_frames());
  rig.free(block);
}

TEST(FramePager, HoldsNoMoreThanItsBudgetAndFollowsItDown) {
  PagerRig rig(40);
  std::byte* const block = rig.allocate(100 * kFrame);
  for (std::size_t frame = 0; frame < 100; ++frame) {
    mark(block + frame * kFrame, kFrame, 7, frame * kFrame / detail::kPageBytes);
    ASSERT_LE(rig.pager.stats().use.held_bytes, 40 * kFrame);
  }
  rig.budget = 15;
  EXPECT_LE(rig.pager.follow_budget(SIZE_MAX).held_bytes, 15 * kFrame);
  EXPECT_TRUE(has_mark(block, 100 * kFrame, 7));
  rig.free(block);
}

TEST(FramePager, WritesWhatIsOnlyReadOnce) {
  PagerRig rig(20);
  const std::vector<std::byte*> blocks = make_marked(rig, 10, 8 * kMebibyte);
  for (int pass = 0; pass < 5; ++pass) {
    for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, 8 * kMebibyte, 1));
  }
  EXPECT_LE(rig.pager.stats().written_bytes, 80 * kMebibyte);
  EXPECT_GT(rig.pager.stats().read_bytes, 160 * kMebibyte);
  free_all(rig, blocks);
}

TEST(FramePager, NeverWritesZerosThatWereOnlyRead) {
  PagerRig rig(12);
  std::byte* const block = rig.allocate(60 * kFrame, 0, /*is_zeroed=*/true);
  for (int pass = 0; pass < 2; ++pass) EXPECT_TRUE(has_mark(block, 60 * kFrame, 0));
  EXPECT_EQ(rig.pager.stats().written_bytes, 0U);
  rig.free(block);
}

TEST(FramePager, ReadsALoopAheadAndKeepsMostOfWhatFits) {
  constexpr std::size_t kBlocks = 100;
  PagerRig rig(75);
  const std::vector<std::byte*> blocks = make_marked(rig, kBlocks, kFrame);
  const auto run_passes = [&] {
    for (int pass = 0; pass < 4; ++pass) {
      for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 1));
    }
    return rig.pager.stats();
  };
  const detail::PagerStats warm = run_passes();
  const detail::PagerStats after = run_passes();
  EXPECT_LE(after.unforeseen_reads - warm.unforeseen_reads, 4U);
  // Giving up what was used least recently would read all of them in each pass.
  EXPECT_LE(after.read_bytes - warm.read_bytes, 4 * kBlocks * kFrame / 2);
  free_all(rig, blocks);
}

TEST(FramePager, WithdrawsOnceALoopHasFittedForAWhile) {
  PagerRig rig(100);
  const std::vector<std::byte*> blocks = make_marked(rig, 8, 3 * kMebibyte);
  rig.pager.tend(detail::Seconds(1));
  EXPECT_TRUE(rig.pager.is_active());
  rig.pager.tend(detail::Seconds(60));
  EXPECT_FALSE(rig.pager.is_active());
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, 3 * kMebibyte, 1));
}

TEST(FramePager, LeavesABlockThatIsReadAtRandomToTheKernel) {
  constexpr std::size_t kPages = 100 * kFrame / detail::kPageBytes;
  PagerRig rig(12);
  const std::byte* const block = make_marked(rig, 1, 100 * kFrame)[0];
  std::mt19937 random(1);
  for (int lookup = 0; lookup < 20'000; ++lookup) {
    const std::size_t page = random() % kPages;
    ASSERT_TRUE(has_mark(block + page * detail::kPageBytes, detail::kPageBytes, 1, page));
  }
  EXPECT_LT(rig.pager.stats().read_bytes, 2000 * kFrame);
  EXPECT_GT(rig.pager.stats().left_to_kernel, 50U);
}

TEST(FramePager, ADebuggerSeesAFrameThatIsOnTheDisk) {
  PagerRig rig(12);
  const std::vector<std::byte*> blocks = make_marked(rig, 40, kFrame);
  std::array<std::byte, detail::kPageBytes> page{};
  const int memory = open("/proc/self/mem", O_RDONLY);
  EXPECT_EQ(pread(memory, page.data(), page.size(), reinterpret_cast<off_t>(blocks[0])),
            detail::kPageBytes);
  close(memory);
  EXPECT_TRUE(has_mark(page.data(), page.size(), 1));
}

TEST(FramePager, GivesBackMemoryThatStaysUnused) {
  PagerRig rig(20);
  free_all(rig, make_marked(rig, 10, 8 * kMebibyte));
  for (int second = 1; second < 8; ++second) {
    (void)rig.pager.follow_budget(SIZE_MAX);
    rig.pager.tend(detail::Seconds(second));
  }
  EXPECT_LE(rig.pager.stats().use.held_bytes, 2 * kFrame);  // those may still be being written
}

TEST(FramePager, PassesItsBudgetWhileTheDiskIsFullAndLosesNothing) {
  PagerRig rig(20);
  rig.disk.disk_bytes = 30 * kFrame;
  const std::vector<std::byte*> blocks = make_marked(rig, 100, kFrame);
  for (std::uint64_t pass = 1; pass < 4; ++pass) {
    for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, pass));
    for (std::byte* const block : blocks) mark(block, kFrame, pass + 1);
  }
  EXPECT_EQ(rig.pager.follow_budget(SIZE_MAX).disk_error, EDQUOT);
  EXPECT_LE(rig.disk.store.stored_bytes(), 31 * kFrame);

  rig.disk.disk_bytes = SIZE_MAX;
  while (rig.pager.follow_budget(SIZE_MAX).disk_error != 0) usleep(10'000);
  EXPECT_LE(rig.pager.follow_budget(SIZE_MAX).held_bytes, 20 * kFrame);
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 4));
  free_all(rig, blocks);
}

TEST(FramePager, GoesOnIfNoWriteEverSucceeds) {
  PagerRig rig(12);
  DiskFaults::period = 1;
  const std::vector<std::byte*> blocks = make_marked(rig, 60, kFrame);
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 1));
  EXPECT_EQ(rig.pager.follow_budget(SIZE_MAX).disk_error, EIO);
  free_all(rig, blocks);
}

TEST(FramePager, AReadThatFailsForGoodEndsTheProcessWithAMessage) {
  const auto run = [] {
    PagerRig rig(12);
    const std::vector<std::byte*> blocks = make_marked(rig, 30, kFrame);
    for (const std::byte* const block : blocks) (void)has_mark(block, kFrame, 1);
    DiskFaults::period = 1;
    for (const std::byte* const block : blocks) (void)has_mark(block, kFrame, 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(detail::kExitCodeOfGivingUp),
              "cannot page in from /var/tmp \\(Input/output error\\); check");
}

TEST(FramePager, WithdrawsOncePagingIsUnsafe) {
  PagerRig rig(12);
  const std::vector<std::byte*> blocks = make_marked(rig, 40, kFrame);
  std::byte* const zeros = rig.allocate(40 * kFrame, 0, /*is_zeroed=*/true);
  rig.is_paging_safe = false;
  for (std::byte* const block : blocks) mark(block, kFrame, 2);
  ASSERT_FALSE(rig.pager.is_active());
  EXPECT_TRUE(
      detail::process_files.pagemap.read({detail::address_of(zeros), kFrame})->dirty.none());

  const detail::PagerStats before = rig.pager.stats();
  (void)rig.pager.follow_budget(SIZE_MAX);
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 2));
  EXPECT_TRUE(has_mark(zeros, 40 * kFrame, 0));
  EXPECT_EQ(rig.pager.stats().faults, before.faults);
  free_all(rig, blocks);
  rig.free(zeros);
}

TEST(FramePager, AChildThatWasMadeBehindItsBackFindsItsBytesAndHarmsNone) {
  PagerRig rig(12);
  const std::vector<std::byte*> blocks = make_marked(rig, 30, kFrame);
  const WaitingChild child(fork, [&] {
    for (std::byte* const block : blocks) {
      REQUIRE(has_mark(block, kFrame, 1));
      mark(block, kFrame, 3);
    }
  });
  for (std::byte* const block : blocks) mark(block, kFrame, 2);
  child.release();
  for (const std::byte* const block : blocks) EXPECT_TRUE(has_mark(block, kFrame, 2));
}

}  // namespace
}  // namespace tenure::test
