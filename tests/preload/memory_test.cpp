// What the kernel counts, for the cases in which the two heaps of a process affect each other.

#include <sys/mman.h>

#include <fstream>
#include <string>

#include "preload/served.hpp"
#include "support/kernel.hpp"

namespace tenure::test {
namespace {

std::vector<void*> fill_small_blocks(std::size_t bytes_in_all) {
  std::vector<void*> blocks(bytes_in_all / 4000);
  for (void*& block : blocks) block = malloc_filled(4000, 1);
  return blocks;
}

/// Whether the kernel would give the mapping at this address huge pages on request.
bool is_advised_huge(const void* address) {
  std::ifstream mappings("/proc/self/smaps");
  bool is_inside = false;
  for (std::string line; std::getline(mappings, line);) {
    char* rest = nullptr;
    const auto* const start = reinterpret_cast<void*>(std::strtoull(line.c_str(), &rest, 16));
    if (*rest == '-')
      is_inside = start <= address &&
                  address < reinterpret_cast<void*>(std::strtoull(rest + 1, nullptr, 16));
    if (is_inside && line.starts_with("VmFlags:")) return line.find(" hg") != std::string::npos;
  }
  return false;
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
  std::string modes;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), modes);
  const bool has_huge_pages = !modes.empty() && modes.find("[never]") == std::string::npos;
  auto* const block = static_cast<char*>(memalign(2 * kMiB, 7 * kMiB));
  EXPECT_EQ(madvise(block, 7 * kMiB, MADV_HUGEPAGE), 0);
  EXPECT_EQ(is_advised_huge(block + 5 * kMiB), has_huge_pages);
  EXPECT_FALSE(is_advised_huge(block + 6 * kMiB));  // other blocks will lie in this frame
  std::free(block);
}

}  // namespace
}  // namespace tenure::test
