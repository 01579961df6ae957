#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/kernel.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

TEST(Reallocate, KeepsTheBytesInEveryKindOfAdaptiveWorkspace) {
  for (const WorkspaceConfiguration& configuration : {WorkspaceConfiguration{},
                                                      mapped({}),
                                                      {.context = Context("cpu_shared")},
                                                      {.alignment = 64 * kKiB},
                                                      {.ram_budget = 64 * kMiB},
                                                      {.record = true},
                                                      {.debug = DebugMode::SpillEverything},
                                                      {.debug = DebugMode::Guard}}) {
    Workspace workspace("w", configuration);
    std::size_t bytes = 1;
    void* block = allocate_filled(workspace, bytes, 1);
    std::vector<void*> neighbours;
    for (const std::size_t wanted :
         {60UL, 5000UL, 100 * kKiB, 5 * kMiB + 3, 9 * kMiB, 9 * kMiB + 1, kMiB, 10UL}) {
      neighbours.push_back(allocate_filled(workspace, 70 * kKiB, 0xff));
      block = reallocate(block, wanted);
      EXPECT_TRUE(is_filled(block, std::min(bytes, wanted), static_cast<int>(bytes)));
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block) % configuration.alignment, 0);
      EXPECT_EQ(block_size(block), wanted);
      EXPECT_EQ(workspace.stats().live_bytes, wanted + neighbours.size() * 70 * kKiB);
      bytes = wanted;
      std::memset(block, static_cast<int>(bytes), bytes);
    }
    for (void* const neighbour : neighbours) {
      EXPECT_TRUE(is_filled(neighbour, 70 * kKiB, 0xff));
      deallocate(neighbour);
    }
    deallocate(block);
  }
}

TEST(Reallocate, GrowsAndShrinksInPlaceWhereThereIsRoom) {
  Workspace workspace;
  void* const block = workspace.allocate(kMiB);
  EXPECT_EQ(reallocate(block, 20 * kMiB), block);
  EXPECT_EQ(reallocate(block, 100 * kKiB), block);
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, in_whole_pages(100 * kKiB));
  EXPECT_EQ(workspace.stats().peak_live_bytes, 20 * kMiB);
  deallocate(block);
}

TEST(Reallocate, MovesThePagesOfABlockThatIsHemmedIn) {
  SKIP_IF_SANITIZED();
  Workspace workspace("w", {.limit_bytes = 66 * kMiB});
  void* block = allocate_filled(workspace, 64 * kMiB, 3);
  void* const neighbour = workspace.allocate(kMiB);
  reset_peak_resident();
  const std::size_t before = resident_bytes();
  block = reallocate(block, 65 * kMiB);
  EXPECT_LE(peak_resident_bytes(), before + 6 * kMiB);
  EXPECT_GE(workspace.stats().pages_moved, 31);
  EXPECT_TRUE(is_filled(block, 64 * kMiB, 3));
  deallocate(block);
  deallocate(neighbour);
}

TEST(Reallocate, ARefusalLeavesTheBlockAsItWas) {
  for (const WorkspaceConfiguration& configuration :
       {WorkspaceConfiguration{.limit_bytes = 8 * kMiB}, {.ram_budget = 8 * kMiB}}) {
    Workspace workspace("w", configuration);
    for (const std::size_t bytes : {100UL, 4 * kMiB}) {
      void* const block = allocate_filled(workspace, bytes, 3);
      EXPECT_ERROR(reallocate(block, 9 * kMiB), OutOfMemory, "8.0 MiB");
      EXPECT_ERROR(reallocate(block, SIZE_MAX), OutOfMemory, "negative");
      EXPECT_EQ(workspace.stats().live_bytes, bytes);
      EXPECT_TRUE(is_filled(block, bytes, 3));
      deallocate(block);
    }
  }
}

TEST(Reallocate, ARefusedMoveKeepsTheBudget) {
  Workspace workspace("w", {.ram_budget = 20 * kMiB});
  void* const block = allocate_filled(workspace, 16 * kMiB, 3);
  void* const neighbour = workspace.allocate(kMiB);
  EXPECT_ERROR(reallocate(block, 24 * kMiB), OutOfMemory, "ram_budget", "to 30MiB");
  EXPECT_LE(workspace.stats().resident_bytes, 20 * kMiB);
  EXPECT_TRUE(is_filled(block, 16 * kMiB, 3));
  deallocate(block);
  deallocate(neighbour);
}

TEST(Reallocate, PagesOtherBlocksOutToGrow) {
  Workspace workspace("w", {.ram_budget = 20 * kMiB});
  void* block = allocate_filled(workspace, 12 * kMiB, 3);
  PagedBlock saved(allocate_filled(workspace, 7 * kMiB, 4));
  saved.stash();
  block = reallocate(block, 16 * kMiB);
  EXPECT_TRUE(is_filled(block, 12 * kMiB, 3));
  EXPECT_LE(workspace.stats().resident_bytes, 20 * kMiB);
  deallocate(block);
  EXPECT_TRUE(is_filled(saved.fetch(), 7 * kMiB, 4));
}

TEST(Reallocate, GivesBackTheRestOfASmallBlock) {
  Workspace workspace;
  std::vector<void*> blocks(2000);
  for (void*& block : blocks) block = reallocate(allocate_filled(workspace, 32 * kKiB, 1), 80);
  EXPECT_LE(workspace.stats().resident_bytes, kMiB);
  blocks.push_back(workspace.allocate_zeroed(32 * kKiB));
  EXPECT_TRUE(is_filled(blocks.back(), 32 * kKiB, 0));
  std::for_each(blocks.begin(), blocks.end(), deallocate);
}

TEST(Reallocate, ABufferThatDoublesInEachCycleGetsWarm) {
  Workspace workspace("w", {.keep_warm = kForEver});
  std::size_t committed_when_warm = 0;
  for (int step = 0; step < 8; ++step) {
    if (step == 4) committed_when_warm = workspace.stats().pages_committed;
    const Scope cycle = workspace.enter();
    void* block = nullptr;
    for (std::size_t bytes = 64 * kKiB; bytes <= 16 * kMiB; bytes *= 2) {
      block = std::memset(reallocate(block, bytes), 1, bytes);
    }
    deallocate(block);
  }
  EXPECT_EQ(workspace.stats().pages_committed, committed_when_warm);
}

TEST(Reallocate, TakesNullAndZeroAsReallocDoes) {
  Workspace workspace;
  EXPECT_ERROR(reallocate(nullptr, 10), ScopeError, "no workspace is current");
  void* const block = WITHIN(workspace.enter(), reallocate(nullptr, 10));
  EXPECT_EQ(workspace.stats().live_bytes, 10);
  EXPECT_EQ(reallocate(block, 0), nullptr);
  EXPECT_EQ(workspace.stats().live_bytes, 0);
}

TEST(Reallocate, RefusesWhatIsNotALiveAdaptiveBlock) {
  Workspace adaptive;
  Workspace arena("arena", bump(fixed(kKiB)));
  const Scope cycle = arena.enter();
  auto* const live = static_cast<char*>(adaptive.allocate(kMiB));
  void* const freed = adaptive.allocate(kMiB);
  deallocate(freed);
  int local = 0;
  for (void* const address :
       {freed, arena.allocate(16), static_cast<void*>(live + 64), static_cast<void*>(&local)}) {
    EXPECT_ERROR(reallocate(address, 100), std::invalid_argument, "not a live block");
    EXPECT_ERROR(reallocate(address, 0), std::invalid_argument, "not a live block");
  }
  deallocate(live);
}

TEST(Reallocate, WorksAfterTheWorkspaceHasGone) {
  void* block = [] {
    Workspace workspace;
    return allocate_filled(workspace, 100, 3);
  }();
  block = reallocate(block, 10 * kMiB);
  EXPECT_TRUE(is_filled(block, 100, 3));
  deallocate(block);
  EXPECT_FALSE(owns(block));
}

}  // namespace
}  // namespace tenure::test
