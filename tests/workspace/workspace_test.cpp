// What holds for either placement: scopes, configuration and the debug modes.

#include <thread>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using BadInput = std::invalid_argument;

TEST(Scope, MayCloseInAnyOrder) {
  Workspace first;
  Workspace second;
  Workspace third;
  std::array scopes{first.enter(), second.enter(), third.enter()};
  scopes[1].close();
  EXPECT_EQ(Workspace::current(), &third);
  EXPECT_FALSE(second.is_open());
  scopes[2].close();
  EXPECT_EQ(Workspace::current(), &first);
}

TEST(Scope, EnteringAgainNeitherRewindsNorEndsTheCycle) {
  Workspace workspace("w", bump(fixed(kKiB)));
  Workspace other;
  Scope outer = workspace.enter();
  const Array first = counting({2});
  const Scope between = other.enter();
  Scope inner = workspace.enter();
  EXPECT_NE(counting({2}).data(), first.data());
  outer.close();
  EXPECT_TRUE(first.is_valid());
  inner.close();
  EXPECT_FALSE(first.is_valid());
  EXPECT_EQ(workspace.stats().cycles, 1);
}

TEST(Scope, ALoanIsNoCycle) {
  Workspace workspace;
  EXPECT_EQ(WITHIN(workspace.borrow(), Workspace::current()), &workspace);
  EXPECT_EQ(workspace.stats().cycles, 0);
}

TEST(Scope, FollowsItsWorkspaceAndMayOutliveIt) {
  auto original = std::make_unique<Workspace>("w", bump(fixed(kKiB)));
  const Scope cycle = original->enter();
  const Array array = counting({2});
  original = std::make_unique<Workspace>(std::move(*original));
  EXPECT_EQ(Workspace::current(), original.get());
  original.reset();
  EXPECT_EQ(Workspace::current(), nullptr);
  EXPECT_EQ(array.at<double>({1}), 2);
}

TEST(ScopeDeathTest, ClosingOnAnotherThreadAbortsWithTheReason) {
  Workspace workspace;
  Scope cycle = workspace.enter();
  EXPECT_DEATH(std::jthread([&] { cycle.close(); }).join(), "another thread");
}

TEST(Workspace, AlignsAsConfiguredOrAsAsked) {
  for (const WorkspaceConfiguration& configuration :
       {WorkspaceConfiguration{.alignment = 256},
        {.placement = fixed(8 * kMiB), .alignment = 256},
        {.placement = BumpOptions{}, .alignment = 256},
        {.placement = ring(8 * kMiB), .alignment = 256},
        {.alignment = 256, .debug = DebugMode::SpillEverything}}) {
    Workspace workspace("w", configuration);
    const Scope cycle = workspace.enter();
    EXPECT_EQ(workspace.allocate(0), nullptr);
    std::vector<void*> blocks;
    for (std::size_t alignment = 1; alignment <= 2 * kMiB; alignment *= 2) {
      blocks.push_back(workspace.allocate(3, alignment));
      const auto address = reinterpret_cast<std::uintptr_t>(blocks.back());
      EXPECT_EQ(address % std::max<std::size_t>(alignment, 256), 0);
      EXPECT_TRUE(owns(blocks.back()));
    }
    for (void* const block : blocks) deallocate(block);
    EXPECT_ERROR(workspace.allocate(1, 48), BadInput, "48", "power of two");
    EXPECT_ERROR(workspace.allocate(SIZE_MAX), OutOfMemory, "negative");
  }
}

TEST(Workspace, RefusesContradictorySettings) {
  const auto make = [](const WorkspaceConfiguration& configuration) {
    return Workspace("odd", configuration);
  };
  EXPECT_ERROR(make({.alignment = 0}), BadInput, "'odd'", "alignment");
  EXPECT_ERROR(make({.file = "data"}), BadInput, "LocationPolicy::Mmap");
  EXPECT_ERROR(make(mapped({.context = Context("gpu")})), BadInput, "cpu context");
  EXPECT_ERROR(make(mapped({.debug = DebugMode::SpillEverything}, "data")), BadInput, "debug mode");
  EXPECT_ERROR(make(mapped(bump(fixed(0)))), BadInput, "initial_bytes");
  EXPECT_ERROR(make(bump({.min_bytes = 2, .max_bytes = 1})), BadInput, "min_bytes", "max_bytes");
  EXPECT_ERROR(make(bump({.overallocation = -1})), BadInput, "overallocation");
  EXPECT_ERROR(make(bump({.initial_bytes = SIZE_MAX})), BadInput, "initial_bytes");
  EXPECT_ERROR(make(bump({.reset = ResetPolicy::EndOfBuffer})), BadInput, "ring");
}

TEST(DebugMode, SpillsAdaptiveBlocksToTheHeap) {
  Workspace workspace("w", {.limit_bytes = 150, .debug = DebugMode::SpillEverything});
  void* const block = workspace.allocate(100);
  EXPECT_EQ(workspace.stats().spilled_bytes, 100);
  EXPECT_EQ(workspace.stats().pages_committed, 0);
  EXPECT_ERROR(workspace.allocate(100), OutOfMemory, "limit");
  deallocate(block);
  EXPECT_EQ(workspace.stats().live_bytes, 0);
}

TEST(DebugMode, ComesFromTheEnvironment) {
  in_child([] {
    setenv("TENURE_DEBUG", "BYPASS_EVERYTHING", 1);
    Workspace workspace;
    EXPECT_FALSE(WITHIN(workspace.enter(), counting({2})).is_attached());
    setenv("TENURE_DEBUG", "1", 1);
    EXPECT_ERROR(Workspace(), BadInput, "TENURE_DEBUG", "SPILL_EVERYTHING");
  });
}

TEST(Summary, HasThePeakOfTheRunningCycleAndPrintsAsTextOrATable) {
  for (const WorkspaceConfiguration& configuration :
       {WorkspaceConfiguration{}, bump(), {.debug = DebugMode::SpillEverything}}) {
    Workspace workspace("a<b", configuration);
    run_cycle(workspace, 9 * kMiB);
    const Scope cycle = workspace.enter();
    deallocate(workspace.allocate(5 * kMiB));
    const Summary summary = workspace.summary();
    EXPECT_EQ(summary.now.peak_bytes, 5 * kMiB);
    EXPECT_THAT(report_text(summary),
                testing::ContainsRegex("'a<b' after 1 cycle\n.*floor +9.0 MiB"));
    EXPECT_THAT(report_table(summary), testing::StartsWith("<table><caption>Workspace 'a&lt;b'"));
  }
}

}  // namespace
}  // namespace tenure::test
