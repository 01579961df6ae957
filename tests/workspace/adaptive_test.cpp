#include <deque>
#include <random>

#include "support/errors.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

TEST(Adaptive, TakesTheBestFitAndCoalesces) {
  Workspace workspace;
  std::array<void*, 6> blocks{};
  for (void*& block : blocks) block = workspace.allocate(kMiB);
  for (const int i : {0, 1, 4}) deallocate(blocks[i]);
  EXPECT_EQ(workspace.allocate(kMiB), blocks[4]);
  EXPECT_EQ(workspace.allocate(2 * kMiB), blocks[0]);
  for (const int i : {0, 2, 3, 4, 5}) deallocate(blocks[i]);
}

/// Long enough for the workspace to park the blocks.
void repeat_requests(Workspace& workspace, std::size_t bytes) {
  for (int turn = 0; turn < 1000; ++turn) {
    void* const first = workspace.allocate(bytes);
    void* const second = workspace.allocate(bytes + kMiB);
    ASSERT_NE(first, second);
    std::memset(first, 1, 100);
    deallocate(first);
    deallocate(second);
  }
}

TEST(Adaptive, RepeatedRequestsLeaveTheirMemoryToAnyOther) {
  Workspace workspace;
  void* const lowest = workspace.allocate(7 * kMiB);
  deallocate(lowest);
  repeat_requests(workspace, 3 * kMiB);
  EXPECT_EQ(workspace.stats().live_bytes, 0);
  EXPECT_EQ(workspace.stats().peak_live_bytes, 7 * kMiB);
  EXPECT_EQ(workspace.allocate(6 * kMiB), lowest);
  deallocate(lowest);

  repeat_requests(workspace, 3 * kMiB);
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, 0);
}

TEST(Adaptive, ABufferForShortReadsKeepsItsPages) {
  Workspace workspace("w", {.keep_warm = kForEver});
  repeat_requests(workspace, 4 * kMiB);
  const std::size_t committed = workspace.stats().pages_committed;
  repeat_requests(workspace, 4 * kMiB);
  EXPECT_EQ(workspace.stats().pages_committed, committed);
}

TEST(Adaptive, RepeatedRequestsAreStillCheckedZeroedAndAligned) {
  Workspace workspace;
  void* const below = workspace.allocate(68 * kKiB);
  repeat_requests(workspace, 100 * kKiB);
  void* const block = workspace.allocate(100 * kKiB);
  deallocate(block);
  EXPECT_THROW(deallocate(block), std::invalid_argument);

  void* const aligned = workspace.allocate(100 * kKiB, kMiB);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(aligned) % kMiB, 0);
  deallocate(aligned);

  repeat_requests(workspace, 100 * kKiB);
  void* const zeroed = workspace.allocate_zeroed(100 * kKiB);
  EXPECT_TRUE(is_filled(zeroed, 100 * kKiB, 0));
  deallocate(zeroed);
  deallocate(below);
}

TEST(Adaptive, SmallSurvivorsPinOnlyTheirOwnPages) {
  Workspace workspace;
  std::vector<void*> small;
  std::vector<void*> large;
  for (int i = 0; i < 50; ++i) {
    small.push_back(workspace.allocate(100));
    large.push_back(workspace.allocate(2 * kMiB));
  }
  for (void* const block : large) deallocate(block);
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, in_whole_pages(8 * kKiB));
  for (void* const block : small) deallocate(block);
}

TEST(Adaptive, OneBlockInSixteenPinsOnlyItsOwnPages) {
  for (const std::size_t bytes : {32 * kKiB, 128 * kKiB}) {
    Workspace workspace;
    std::vector<void*> blocks(32 * kMiB / bytes);
    for (void*& block : blocks) block = allocate_filled(workspace, bytes, 5);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (i % 16 != 0) deallocate(std::exchange(blocks[i], nullptr));
    }
    workspace.trim();
    EXPECT_EQ(workspace.stats().resident_bytes, 2 * kMiB / bytes * in_whole_pages(bytes));
    for (void* const block : blocks) {
      EXPECT_TRUE(block == nullptr || is_filled(block, bytes, 5));
      deallocate(block);
    }
  }
}

TEST(Adaptive, LargeBlocksGetThePagesBetweenSmallSurvivors) {
  Workspace workspace;
  for (int step = 0; step < 4; ++step) {
    const Scope cycle = workspace.enter();
    std::vector<void*> blocks(4096);
    for (void*& block : blocks) block = workspace.allocate(32 * kKiB);
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (i % 32 != 0) deallocate(std::exchange(blocks[i], nullptr));
    }
    for (const int i : {1, 2, 3}) blocks[i] = workspace.allocate(41 * kMiB);
    const WorkspaceStats stats = workspace.stats();
    EXPECT_LE(stats.resident_bytes, stats.floor_bytes * 23 / 20);
    std::for_each(blocks.begin(), blocks.end(), deallocate);
  }
}

TEST(Adaptive, FragmentationCostsAddressesAndNotMemory) {
  Workspace workspace;
  void* const hole = allocate_filled(workspace, 40 * kMiB, 1);
  void* const pin = allocate_filled(workspace, 2 * kMiB, 2);
  deallocate(hole);
  void* const too_large_for_it = allocate_filled(workspace, 42 * kMiB, 3);

  const WorkspaceStats stats = workspace.stats();
  EXPECT_EQ(stats.capacity_bytes, 84 * kMiB);
  EXPECT_LE(stats.resident_bytes, 50 * kMiB);
  EXPECT_GE(stats.pages_moved + stats.pages_released, 17);
  EXPECT_TRUE(is_filled(pin, 2 * kMiB, 2));
  deallocate(pin);
  deallocate(too_large_for_it);
}

TEST(Adaptive, ShrinksOnceAnOutlierIsForgotten) {
  for (const bool goes_by_the_clock_too : {true, false}) {
    Workspace workspace("w", {.context = Context(goes_by_the_clock_too ? "cpu" : "cpu_shared")});
    run_touching_cycle(workspace, 100 * kMiB);
    for (int cycle = 0; cycle < 16; ++cycle) run_touching_cycle(workspace, 10 * kMiB);
    EXPECT_TRUE(goes_by_the_clock_too || workspace.stats().resident_bytes == 100 * kMiB);
    run_touching_cycle(workspace, 10 * kMiB);

    const WorkspaceStats stats = workspace.stats();
    EXPECT_LE(stats.resident_bytes, 15 * kMiB);
    EXPECT_EQ(stats.floor_bytes, 10 * kMiB);
    EXPECT_EQ(stats.peak_live_bytes, 100 * kMiB);
    EXPECT_LE(stats.pages_committed, 60);  // some of them again, as huge pages
    EXPECT_EQ((stats.pages_committed - stats.pages_released) * WorkspaceStats::kPageBytes,
              stats.resident_bytes);
  }
}

TEST(Adaptive, TrimForgetsWhatTheWorkspaceOnceNeeded) {
  Workspace workspace("w", {.keep_warm = kForEver});
  run_touching_cycle(workspace, 200 * kMiB);
  workspace.trim();
  run_fragmenting_cycle(workspace);
  EXPECT_LE(workspace.stats().resident_bytes, kFragmentingFloor + 6 * kMiB);
}

TEST(Adaptive, AGrowingCacheStaysAtItsFloor) {
  Workspace workspace;
  std::array<void*, 48> layers{};
  for (std::size_t tokens = 1; tokens <= 200; ++tokens) {
    const Scope cycle = workspace.enter();
    for (void*& cache : layers) deallocate(std::exchange(cache, workspace.allocate(tokens << 13)));
  }
  const WorkspaceStats stats = workspace.stats();
  EXPECT_LE(stats.resident_bytes, stats.floor_bytes * 21 / 20 + 8 * kMiB);
  for (void* const cache : layers) deallocate(cache);
}

TEST(Adaptive, AQueueOfKeptOutputsStaysAtItsFloor) {
  Workspace workspace;
  std::mt19937 random(1);
  std::deque<void*> kept;
  for (int step = 0; step < 2000; ++step) {
    const Scope cycle = workspace.enter();
    std::array<void*, 4> temporaries{};
    for (void*& block : temporaries) block = workspace.allocate(100'000 + random() % 800'000);
    kept.push_back(workspace.allocate(200'000));
    std::for_each(temporaries.begin(), temporaries.end(), deallocate);
    if (kept.size() <= 1000) continue;
    deallocate(kept.front());
    kept.pop_front();
  }
  const WorkspaceStats stats = workspace.stats();
  EXPECT_LE(stats.resident_bytes, stats.floor_bytes * 21 / 20 + 8 * kMiB);
  EXPECT_ERROR(deallocate(static_cast<char*>(kept.back()) + 200'000), std::invalid_argument,
               "not a live block");
  std::for_each(kept.begin(), kept.end(), deallocate);
}

TEST(Adaptive, CountsTheBytesThatOutliveTheirCycle) {
  Workspace workspace;
  void* const small = WITHIN(workspace.enter(), workspace.allocate(100));
  void* const large = WITHIN(workspace.enter(), workspace.allocate(kMiB));
  const Scope cycle = workspace.enter();
  void* const young = workspace.allocate(7);
  EXPECT_EQ(workspace.stats().outlived_bytes, kMiB + 100);
  deallocate(small);
  deallocate(large);
  EXPECT_EQ(workspace.stats().outlived_bytes, 0);
  deallocate(young);
}

TEST(Adaptive, TheLimitGivesPagesBackAndNamesTheLargestBlocks) {
  Workspace workspace("model", {.limit_bytes = 20 * kMiB});
  run_cycle(workspace, 20 * kMiB);
  const std::array kept{allocate_filled(workspace, 1000, 1), workspace.allocate(3'000'000)};
  EXPECT_ERROR(workspace.allocate(19 * kMiB), OutOfMemory, "'model'", "19922944", "20971520",
               "largest are 3000000 bytes", "1000 bytes");
  EXPECT_EQ(workspace.stats().resident_bytes, in_whole_pages(1000) + in_whole_pages(3'000'000));
  run_cycle(workspace, 20 * kMiB - 3'001'000);
  EXPECT_TRUE(is_filled(kept[0], 1000, 1));
  for (void* const block : kept) deallocate(block);
}

TEST(Adaptive, AWrongFreeThrowsAndChangesNothing) {
  Workspace workspace;
  for (const std::size_t bytes : {std::size_t{256}, kMiB}) {
    auto* const block = static_cast<char*>(workspace.allocate(bytes));
    EXPECT_ERROR(deallocate(block + 64), std::invalid_argument, "not a live block");
    EXPECT_EQ(workspace.stats().live_bytes, bytes);
    deallocate(block);
    EXPECT_ERROR(deallocate(block), std::invalid_argument, "once");
  }
  int local = 0;
  EXPECT_FALSE(owns(&local));
  EXPECT_ERROR(deallocate(&local), std::invalid_argument, "not a live block");
}

TEST(Adaptive, ASmallSizeThatKeepsComingBackIsCheckedAndReleasedLikeAnyOther) {
  Workspace workspace;
  for (int step = 0; step < 10; ++step) {
    void* const block = workspace.allocate_zeroed(1000);
    EXPECT_TRUE(is_filled(block, 1000, 0));
    deallocate(std::memset(block, 1, 1000));
    EXPECT_EQ(block_size(block), 0);
    EXPECT_ERROR(deallocate(block), std::invalid_argument, "once");
  }
  EXPECT_EQ(workspace.stats().live_bytes, 0);
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, 0);
}

TEST(Adaptive, BlocksOutliveTheWorkspaceAndThenNothingDoes) {
  std::array<void*, 2> blocks{};
  {
    Workspace workspace;
    blocks = {allocate_filled(workspace, 100, 1), allocate_filled(workspace, 5 * kMiB, 2)};
  }
  EXPECT_TRUE(is_filled(blocks[0], 100, 1));
  EXPECT_TRUE(is_filled(blocks[1], 5 * kMiB, 2));
  for (void* const block : blocks) deallocate(block);
  for (void* const block : blocks) EXPECT_FALSE(owns(block));
}

TEST(Adaptive, RefusesABlockThatNoRamCouldHold) {
  Workspace workspace("w", {.keep_warm = kForEver});
  run_cycle(workspace, 2 * kMiB);
  EXPECT_ERROR(workspace.allocate(100'000 * kGiB), OutOfMemory, "RAM and swap");
  EXPECT_EQ(workspace.stats().peak_live_bytes, 2 * kMiB);
  EXPECT_EQ(workspace.stats().resident_bytes, 2 * kMiB);
}

}  // namespace
}  // namespace tenure::test
