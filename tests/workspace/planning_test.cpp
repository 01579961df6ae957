// An adaptive workspace plans a cycle that repeats.

#include <thread>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/restrictions.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

std::size_t pages_changed(const Workspace& workspace) {
  const WorkspaceStats stats = workspace.stats();
  return stats.pages_moved + stats.pages_committed + stats.pages_released;
}

Workspace planned_workspace(const WorkspaceConfiguration& configuration = {}) {
  Workspace workspace("planned", configuration);
  for (int cycle = 0; cycle < 4; ++cycle) run_fragmenting_cycle(workspace);
  EXPECT_EQ(workspace.stats().planning.hits, 6);
  return workspace;
}

TEST(Planning, AWarmCycleSpansItsFloorAndMakesNoSystemCall) {
  SKIP_IF_SANITIZED();
  const auto check = [](const WorkspaceConfiguration& configuration,
                        const std::vector<std::uint32_t>& allowed_calls) {
    in_child([&] {
      Workspace workspace = planned_workspace(configuration);
      EXPECT_LE(workspace.stats().capacity_bytes, kFragmentingFloor + 4 * kMiB);
      forbid_system_calls(allowed_calls);
      for (int cycle = 0; cycle < 3; ++cycle) run_fragmenting_cycle(workspace);
      _exit(testing::Test::HasFailure() ? 1 : 0);
    });
  };
  check({.keep_warm = kForEver}, {});
  check(mapped({}), {});
  check({}, {SYS_futex});  // the thread that releases idle pages may happen to want the lock
}

TEST(Planning, CoversBlocksThatTheNextCycleFrees) {
  for (const bool is_freed_before_its_successor : {true, false}) {
    Workspace workspace;
    void* output = nullptr;
    std::size_t changed_when_warm = 0;
    for (int step = 0; step < 12; ++step) {
      if (step == 6) changed_when_warm = pages_changed(workspace);
      const Scope cycle = workspace.enter();
      if (is_freed_before_its_successor) deallocate(std::exchange(output, nullptr));
      run_fragmenting_cycle(workspace);
      EXPECT_TRUE(output == nullptr || is_filled(output, 20 * kMiB, 9));
      deallocate(std::exchange(output, allocate_filled(workspace, 20 * kMiB, 9)));
    }
    const WorkspaceStats stats = workspace.stats();
    EXPECT_EQ(stats.planning.plans, 1);
    EXPECT_EQ(stats.planning.hits, 4 * 10);
    EXPECT_EQ(pages_changed(workspace), changed_when_warm);
    EXPECT_LE(stats.capacity_bytes, stats.floor_bytes + 6 * kMiB);
    deallocate(output);
  }
}

TEST(Planning, LeavesBlocksThatAreKeptForGoodToBestFit) {
  Workspace workspace;
  std::vector<void*> history;
  for (int step = 0; step < 6; ++step) {
    const Scope cycle = workspace.enter();
    history.push_back(workspace.allocate(100 * kKiB));
    run_fragmenting_cycle(workspace);
  }
  EXPECT_EQ(workspace.stats().planning.misses_long_lived, 4);
  EXPECT_EQ(workspace.stats().planning.hits, 12);
  std::for_each(history.begin(), history.end(), deallocate);
}

TEST(Planning, ALateFreeKeepsItsBytes) {
  Workspace workspace = planned_workspace();
  const Scope cycle = workspace.enter();
  const std::array blocks{allocate_filled(workspace, 40 * kMiB, 1),
                          allocate_filled(workspace, 2 * kMiB, 2),
                          allocate_filled(workspace, 42 * kMiB, 3)};
  EXPECT_EQ(workspace.stats().planning.misses_unavailable, 1);
  EXPECT_TRUE(is_filled(blocks[0], 40 * kMiB, 1));
  EXPECT_TRUE(is_filled(blocks[1], 2 * kMiB, 2));
  std::for_each(blocks.begin(), blocks.end(), deallocate);
}

TEST(Planning, AnUnexpectedRequestCarriesOnInTheWarmPages) {
  Workspace workspace = planned_workspace();
  const std::size_t changed = pages_changed(workspace);
  run_cycle(workspace, 36 * kMiB);
  EXPECT_EQ(workspace.stats().planning.misses_unexpected, 1);
  EXPECT_EQ(pages_changed(workspace), changed);
}

TEST(Planning, RequestsOutsideACycleDoNotDisturbIt) {
  Workspace workspace = planned_workspace();
  deallocate(workspace.allocate(kMiB));
  run_fragmenting_cycle(workspace);
  EXPECT_EQ(workspace.stats().planning.hits, 9);
}

TEST(Planning, IsDeclinedWhereOtherBlocksNeedTheSamePages) {
  for (const std::size_t bytes : {60 * kKiB, kMiB}) {
    Workspace workspace;
    for (int step = 0; step < 8; ++step) {
      run_fragmenting_cycle(workspace);
      std::vector<void*> between_cycles(40 * kMiB / bytes);
      for (void*& block : between_cycles) block = workspace.allocate(bytes);
      std::for_each(between_cycles.begin(), between_cycles.end(), deallocate);
    }
    EXPECT_GT(workspace.stats().planning.plans, 0);
    EXPECT_EQ(workspace.stats().planning.hits, 0);
  }
}

TEST(Planning, ASecondThreadEndsThePlan) {
  Workspace workspace = planned_workspace();
  const Scope cycle = workspace.enter();
  void* const planned = allocate_filled(workspace, 40 * kMiB, 7);
  std::jthread([&] { run_fragmenting_cycle(workspace); }).join();
  EXPECT_EQ(workspace.stats().planning.misses_unexpected, 1);
  EXPECT_TRUE(is_filled(planned, 40 * kMiB, 7));
  deallocate(planned);
}

TEST(Planning, PlannedBlocksAreCheckedAndOutliveTheWorkspace) {
  void* block = nullptr;
  {
    Workspace workspace = planned_workspace({.limit_bytes = 50 * kMiB});
    block = WITHIN(workspace.enter(), allocate_filled(workspace, 40 * kMiB, 1));
    EXPECT_ERROR(deallocate(static_cast<char*>(block) + 64), std::invalid_argument, "not a live");
    EXPECT_ERROR(workspace.allocate(20 * kMiB), OutOfMemory, "of 1 live blocks", "41943040");
  }
  EXPECT_TRUE(is_filled(block, 40 * kMiB, 1));
  deallocate(block);
  EXPECT_FALSE(owns(block));
}

TEST(Planning, LeavesACycleOfTooManyRequestsToBestFit) {
  for (const std::size_t requests : {16'000, 17'000}) {
    Workspace workspace;
    for (int step = 0; step < 4; ++step) {
      const Scope cycle = workspace.enter();
      run_fragmenting_cycle(workspace);
      for (std::size_t i = 0; i < requests; ++i) deallocate(workspace.allocate(64 * kKiB));
    }
    EXPECT_EQ(workspace.stats().planning.plans, requests < 16'384 ? 1 : 0);
  }
}

TEST(Planning, IsNotWastedOnLoopsThatAreTightOrKeepChanging) {
  Workspace tight;
  Workspace varying;
  Workspace interrupted;
  const auto run_untouched = [](Workspace& workspace, std::size_t pin_bytes) {
    const Scope cycle = workspace.enter();
    void* const hole = workspace.allocate(40 * kMiB);
    void* const pin = workspace.allocate(pin_bytes);
    deallocate(hole);
    deallocate(workspace.allocate(42 * kMiB));
    deallocate(pin);
  };
  for (std::size_t step = 0; step < 500; ++step) {
    run_cycle(tight, 40 * kMiB);
    run_untouched(varying, kMiB + 4 * kKiB * step);
    run_untouched(interrupted, step % 10 == 9 ? kMiB : 2 * kMiB);
  }
  EXPECT_EQ(tight.stats().planning.plans, 0);
  EXPECT_EQ(varying.stats().planning.plans, 0);
  EXPECT_EQ(interrupted.stats().planning.plans, 2);
}

}  // namespace
}  // namespace tenure::test
