#include <thread>

#include "support/errors.hpp"
#include "support/kernel.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using enum AllocationPolicy;
using enum SpillPolicy;

TEST(Bump, NeedsAScopeOnThisThread) {
  Workspace workspace("w", bump(fixed(kKiB)));
  EXPECT_ERROR(workspace.allocate(1), ScopeError, "not open", "enter()");
  EXPECT_ERROR(workspace.borrow(), ScopeError, "not open");
  Scope cycle = workspace.enter();
  std::jthread([&] {
    EXPECT_ERROR(workspace.allocate(1), ScopeError, "not open");
    EXPECT_ERROR(workspace.enter(), ScopeError, "another thread");
  }).join();
  cycle.close();
  std::jthread([&] { run_cycle(workspace, 1); }).join();
  EXPECT_EQ(workspace.stats().cycles, 2);
}

TEST(Bump, OnlyReallocateGrowsAfterASpill) {
  for (const SpillPolicy spill : {External, Reallocate}) {
    Workspace workspace("w", bump({.initial_bytes = 160, .allocation = Strict, .spill = spill}));
    for (const std::size_t spilled : {320, spill == External ? 320 : 0}) {
      const Scope cycle = workspace.enter();
      deallocate(allocate_filled(workspace, 320, 1));
      EXPECT_EQ(workspace.stats().spilled_bytes, spilled);
    }
  }
}

TEST(Bump, GrowsAsFarAsItsMaximum) {
  Workspace workspace("w", bump({.initial_bytes = 16, .max_bytes = 1024, .spill = Reallocate}));
  run_cycle(workspace, 5000);
  EXPECT_EQ(workspace.stats().capacity_bytes, 1024);
}

TEST(Bump, WaitsForACycleThatAllocates) {
  Workspace workspace("w", bump({.min_bytes = 16, .allocation = Strict}));
  run_cycle(workspace, 0);
  run_cycle(workspace, 800);
  EXPECT_EQ(workspace.stats().capacity_bytes, 800);
}

TEST(Bump, ALearntBufferFitsAlignedRequests) {
  Workspace workspace("w", bump({.allocation = Strict}));
  for (int cycle = 0; cycle < 2; ++cycle) {
    const Scope scope = workspace.enter();
    for (const std::size_t alignment : {16, 4096, 16, 256}) (void)workspace.allocate(1, alignment);
    EXPECT_EQ(workspace.stats().spilled_bytes == 0, cycle == 1);
  }
}

TEST(Bump, InitializeWhileOpenKeepsLiveBlocks) {
  Workspace workspace("w", bump({.initial_bytes = 16, .allocation = Strict, .spill = Reallocate}));
  const Scope cycle = workspace.enter();
  const void* const block = allocate_filled(workspace, 16, 7);
  (void)workspace.allocate(4 * kMiB);
  workspace.initialize();
  workspace.trim();
  EXPECT_TRUE(is_filled(block, 16, 7));
}

TEST(Bump, TheLimitCountsTheBufferAndTheSpills) {
  for (const BumpOptions& options : {fixed(kKiB), fixed(64), ring(kKiB)}) {
    Workspace workspace("w", {.placement = options, .limit_bytes = 128});
    const Scope cycle = workspace.enter();
    (void)workspace.allocate(64);
    (void)workspace.allocate(1);
    EXPECT_ERROR(workspace.allocate(1), OutOfMemory, "limit of 128");
    EXPECT_EQ(workspace.stats().live_bytes, 128);
  }
}

TEST(Bump, TrimGivesTheBufferBackUntilTheNextEntry) {
  Workspace workspace("w", bump(fixed(4 * kMiB)));
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, 0);
  const Scope cycle = workspace.enter();
  allocate_filled(workspace, 4 * kMiB, 1);
  EXPECT_EQ(workspace.stats().resident_bytes, 4 * kMiB);
}

TEST(Bump, ASmallBufferDoesNotTakeAHugePage) {
  SKIP_IF_SANITIZED();
  constexpr std::size_t kBytes = kMiB / 16;
  const std::size_t before = resident_bytes();
  std::vector<Workspace> workspaces;
  for (int i = 0; i < 16; ++i) {
    Workspace& workspace = workspaces.emplace_back("w", bump(fixed(kBytes)));
    WITHIN(workspace.enter(), allocate_filled(workspace, kBytes, 1));
  }
  EXPECT_LT(resident_bytes(), before + 8 * kMiB);
}

TEST(Ring, FailsUntilTheBlockInItsWayIsReleased) {
  Workspace workspace("w", bump(ring(32, Fail)));
  const Scope cycle = workspace.enter();
  Array oldest = counting({2});
  const Array newest = counting({2});
  EXPECT_ERROR(counting({2}), OutOfMemory, "still held");
  const void* const place = oldest.data();
  std::jthread([&] { oldest = {}; }).join();
  EXPECT_EQ(counting({2}).data(), place);
}

TEST(Ring, StepsOverAnArrayThatIsHeldForLong) {
  Workspace workspace("w", bump(ring(160)));
  const Array held = WITHIN(workspace.enter(), counting({2}));
  int spills = 0;
  for (int step = 0; step < 100; ++step) {
    const Scope cycle = workspace.enter();
    allocate_filled(workspace, 16, 0);
    spills += workspace.stats().spilled_bytes != 0 ? 1 : 0;
  }
  EXPECT_EQ(spills, 10);
  EXPECT_EQ(values(held), (std::vector<double>{1, 2}));
}

TEST(Ring, KeepsRawBlocksUntilTheCycleEnds) {
  Workspace workspace("w", bump(ring(32)));
  const Scope cycle = workspace.enter();
  const void* const first = allocate_filled(workspace, 32, 1);
  allocate_filled(workspace, 32, 2);
  EXPECT_TRUE(is_filled(first, 32, 1));
}

TEST(Ring, ArraysOutliveGrowthTrimAndTheWorkspace) {
  Array held;
  {
    Workspace workspace("w", bump({.initial_bytes = 32,
                                   .overallocation = 1,
                                   .spill = Reallocate,
                                   .reset = ResetPolicy::EndOfBuffer}));
    held = WITHIN(workspace.enter(), counting({2}));
    workspace.trim();
    run_cycle(workspace, 1024);
    EXPECT_EQ(workspace.stats().capacity_bytes, 2 * (1024 + 16));
    WITHIN(workspace.enter(), allocate_filled(workspace, 2000, 0));
  }
  EXPECT_EQ(values(held), (std::vector<double>{1, 2}));
}

}  // namespace
}  // namespace tenure::test
