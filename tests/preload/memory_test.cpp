// What the kernel counts, for the cases in which the two heaps of a process affect each other.

#include <sys/mman.h>

#include <cerrno>

#include "preload/served.hpp"
#include "support/huge_pages.hpp"
#include "support/kernel.hpp"

namespace tenure::test {
namespace {

std::vector<void*> fill_small_blocks(std::size_t bytes_in_all) {
  std::vector<void*> blocks(bytes_in_all / 4000);
  for (void*& block : blocks) block = malloc_filled(4000, 1);
  return blocks;
}

TEST(Preload, AWarmLoopTakesNoFaultsAndAnIdleProcessGivesItsPagesBack) {
  const std::size_t at_start = resident_bytes();
  const auto takes_no_faults = [] {
    const std::size_t before = page_faults();
    leave_idle_pages();
    return page_faults() - before < 10;
  };
  EXPECT_TRUE(eventually(takes_no_faults));
  EXPECT_TRUE(eventually([&] { return resident_bytes() < at_start + 2 * kMiB; }));
}

TEST(Preload, AProgramWithLittleToGiveBackGetsNoThread) {
  for (int i = 0; i < 10; ++i) std::free(malloc_filled(5 * kMiB, 1));
  EXPECT_EQ(thread_count(), 1);
}

TEST(Preload, MallocTrimTrimsTheWorkspaceToo) {
  const std::size_t at_start = resident_bytes();
  std::free(malloc_filled(6 * kMiB, 1));
  EXPECT_EQ(malloc_trim(0), 1);
  EXPECT_LT(resident_bytes(), at_start + 2 * kMiB);
}

TEST(Preload, LargeBlocksDoNotStackOnSmallOnesThatWereFreed) {
  const std::size_t at_start = resident_bytes();
  std::vector<void*> small = fill_small_blocks(100 * kMiB);
  small.pop_back();  // it keeps glibc from shrinking its heap
  std::for_each(small.begin(), small.end(), std::free);
  for (int i = 0; i < 100; ++i) malloc_filled(kMiB, 1);
  EXPECT_LT(peak_resident_bytes(), at_start + 120 * kMiB);
}

TEST(Preload, GlibcKeepsItsHeapWarmAsItWouldAfterALargeBlock) {
  std::free(std::malloc(4 * kMiB));
  std::vector<void*> blocks(100);
  std::size_t faults = 0;
  for (int step = 0; step < 3; ++step) {
    const std::size_t before = page_faults();
    for (void*& block : blocks) block = malloc_filled(30'000, 1);
    std::for_each(blocks.begin(), blocks.end(), std::free);
    faults = page_faults() - before;
  }
  EXPECT_LT(faults, 10);
}

TEST(Preload, ALargeBlockThatStaysDoesNotMakeGlibcKeepMore) {
  malloc_filled(30 * kMiB, 1);
  const std::size_t before = resident_bytes();
  const std::vector<void*> small = fill_small_blocks(20 * kMiB);
  std::for_each(small.begin(), small.end(), std::free);
  EXPECT_LT(resident_bytes(), before + 4 * kMiB);
}

TEST(Preload, AWishForHugePagesHoldsForWholeFramesOfTheBlockOnly) {
  auto* const block = static_cast<char*>(memalign(2 * kMiB, 7 * kMiB));
  EXPECT_EQ(madvise(block, 7 * kMiB, MADV_HUGEPAGE), 0);
  EXPECT_EQ(is_advised_huge(block + 5 * kMiB), has_huge_frames());
  EXPECT_FALSE(is_advised_huge(block + 6 * kMiB));  // other blocks will lie in this frame
  std::free(block);
}

TEST(Preload, AWishForHugePagesMustStartOnAPageOfTheKernels) {
  auto* const block = static_cast<char*>(memalign(2 * kMiB, 7 * kMiB));
  EXPECT_EQ(madvise(block + getpagesize() / 2, 4 * kMiB, MADV_HUGEPAGE), -1);
  EXPECT_EQ(errno, EINVAL);
  std::free(block);
}

TEST(Preload, ABlockThatStartsOnAPageSharesItsLastOneWithNoOther) {
  void* const on_a_page = valloc(kLarge);
  void* const next = malloc_filled(kLarge, 7);
  ASSERT_EQ(madvise(on_a_page, kLarge, MADV_DONTNEED), 0);  // the kernel rounds the size up
  EXPECT_TRUE(is_filled(next, kLarge, 7));
  std::free(next);
  std::free(on_a_page);
}

}  // namespace
}  // namespace tenure::test
