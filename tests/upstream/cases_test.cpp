// The figures that the DL4J, ND4J and MXNet suites assert. A comment names each upstream test.

#include <latch>
#include <set>
#include <thread>

#include "support/errors.hpp"
#include "support/scratch_folder.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using enum AllocationPolicy;
using enum LearningPolicy;
using enum SpillPolicy;
using Values = std::vector<double>;
using Words = std::vector<std::int64_t>;

WorkspaceConfiguration basic() {
  return bump({.initial_bytes = 10 * kMiB, .max_bytes = 10 * kMiB, .allocation = Strict});
}

std::size_t offset(const Workspace& workspace) { return workspace.stats().used_bytes; }
std::size_t capacity(const Workspace& workspace) { return workspace.stats().capacity_bytes; }
Words words(const ShapeInfo& info) { return {info.words().begin(), info.words().end()}; }

TEST(UpstreamCase, ArraysAdvanceByTheirPaddedSize) {  // testAllocation5
  Workspace workspace("w", basic());
  const Scope cycle = workspace.enter();
  const Array array = counting({5});
  EXPECT_EQ(offset(workspace), 48);
  (void)array.dup();
  EXPECT_EQ(offset(workspace), 96);
}

TEST(UpstreamCase, ARefusedRequestLeavesTheOffset) {  // testAllocation4
  Workspace workspace("w", bump(fixed(kMiB, Fail)));
  const Scope cycle = workspace.enter();
  counting({5});
  EXPECT_ERROR(workspace.allocate(80'000'000), OutOfMemory, "80000000");
  EXPECT_EQ(offset(workspace), 48);
  counting({5});
  EXPECT_EQ(offset(workspace), 96);
}

TEST(UpstreamCase, TheInitialSizeGetsTheMargin) {  // testOverallocation1
  const BumpOptions options{.initial_bytes = 1024, .overallocation = 1, .learning = Never};
  EXPECT_EQ(capacity(Workspace("w", bump(options))), 2048);
}

TEST(UpstreamCase, TheLearntSizeGetsTheMargin) {  // testOverallocation2
  Workspace workspace("w", bump({.overallocation = 1}));
  EXPECT_EQ(capacity(workspace), 0);
  run_cycle(workspace, 800);
  EXPECT_EQ(capacity(workspace), 1600);
}

TEST(UpstreamCase, LearningRespectsTheMinimum) {  // testMinSize1
  Workspace workspace("w", bump({.min_bytes = 10 * kMiB, .overallocation = 1}));
  for (const std::size_t expected : {0, 10'485'760}) {
    const Scope cycle = workspace.enter();
    counting({100});
    EXPECT_EQ(capacity(workspace), expected);
  }
}

TEST(UpstreamCase, WhatIsMadeOutsideIsNotLearnt) {  // testToggle1, with a scope-out as the toggle
  Workspace workspace("w", bump({.allocation = Strict}));
  for (const std::size_t step : {0, 800}) {
    const Scope cycle = workspace.enter();
    counting({100});
    WITHIN(scope_out(), counting({100}));
    EXPECT_EQ(offset(workspace), step);
    counting({100});
    EXPECT_EQ(offset(workspace), 2 * step);
  }
  EXPECT_EQ(capacity(workspace), 1600);
}

TEST(UpstreamCase, ReallocationFollowsAGrowingLoop) {  // testReallocate2
  Workspace workspace("w", bump({.cycles_before_learning = 3,
                                 .allocation = Strict,
                                 .spill = Reallocate,
                                 .learning = OverTime}));
  for (std::size_t i = 1; i <= 10; ++i) {
    run_cycle(workspace, 800 * i);
    EXPECT_EQ(capacity(workspace), i < 3 ? 0 : 800 * i);
  }
}

TEST(UpstreamCase, ReallocationNeverShrinks) {  // testReallocate3
  Workspace workspace("w", bump({.overallocation = 0, .spill = Reallocate, .learning = OverTime}));
  for (std::size_t i = 1; i <= 3; ++i) run_cycle(workspace, 800 * i);
  workspace.initialize();
  EXPECT_EQ(capacity(workspace), 2400);
  for (std::size_t i = 4; i <= 10; ++i) run_cycle(workspace, 800 * i);
  for (std::size_t i = 10; i >= 1; --i) run_cycle(workspace, 800 * i);
  workspace.initialize();
  EXPECT_EQ(capacity(workspace), 8000);
}

TEST(UpstreamCase, InitializeTakesThePeak) {  // testNestedWorkspaces2
  Workspace workspace("w", bump({.allocation = Strict, .learning = OverTime}));
  for (std::size_t x = 1; x <= 100; ++x) {
    run_cycle(workspace, 8 * x);
    EXPECT_EQ(workspace.stats().last_cycle_bytes, (x + 1) / 2 * 16);
  }
  EXPECT_EQ(capacity(workspace), 0);
  workspace.initialize();
  EXPECT_EQ(capacity(workspace), 800);
}

TEST(UpstreamCase, NestedWorkspacesKeepTheirOwnOffsets) {  // testNestedWorkspaces4
  std::vector<Workspace> nested;
  std::vector<Scope> scopes;
  for (const char* name : {"1", "2", "3"}) {
    nested.emplace_back(name, bump({.initial_bytes = 81'920, .learning = Never}));
    scopes.push_back(nested.back().enter());
    counting({100});
    EXPECT_EQ(offset(nested.back()), 800);
  }
  for (const int level : {1, 0}) {
    scopes.pop_back();
    counting({100});
    EXPECT_EQ(offset(nested[level]), 1600);
  }
  scopes.pop_back();
  for (const Workspace& workspace : nested) EXPECT_EQ(offset(workspace), 0);
  EXPECT_EQ(Workspace::current(), nullptr);
}

TEST(UpstreamCase, ScopesUnwindInOrder) {  // testWorkspaceOrder_1
  Workspace outer("outer", basic());
  Workspace inner("inner", basic());
  std::array scopes{outer.enter(), inner.enter(), outer.borrow(), Scope()};
  std::vector seen{Workspace::current()};
  scopes[3] = scope_out();
  for (int i = 3; i >= 0; --i) {
    seen.push_back(Workspace::current());
    scopes[i].close();
  }
  seen.push_back(Workspace::current());
  EXPECT_EQ(seen, (std::vector<Workspace*>{&outer, nullptr, &outer, &inner, &outer, nullptr}));
}

TEST(UpstreamCase, AScopedOutArrayIsDetached) {  // testOutOfScope1
  Workspace workspace("w", basic());
  const Scope cycle = workspace.enter();
  counting({5});
  EXPECT_FALSE(WITHIN(scope_out(), counting({5})).is_attached());
  counting({5});
  EXPECT_EQ(offset(workspace), 96);
}

TEST(UpstreamCase, LeverageAndDetachCopyOut) {  // testLeverage1, testDetach1
  Workspace outer("outer", basic());
  Workspace inner("inner", basic());
  std::array scopes{outer.enter(), inner.enter()};
  const Array array = counting({5});
  const Array detached = array.detach();
  EXPECT_EQ(offset(outer), 0);
  const Array leveraged = array.leverage();
  EXPECT_EQ(offset(outer), 48);
  EXPECT_EQ(offset(inner), 48);
  scopes[1].close();
  EXPECT_EQ(values(leveraged), (Values{1, 2, 3, 4, 5}));
  scopes[0].close();
  EXPECT_EQ(values(detached), (Values{1, 2, 3, 4, 5}));
}

TEST(UpstreamCase, ADetachedViewIsCompact) {  // testViewDetach_1
  Workspace workspace("w", bump({.initial_bytes = 10'000'000, .spill = Reallocate}));
  const Scope cycle = workspace.enter();
  const Array matrix = Array::empty({10, 10}, DataType::Float64);
  for (int i = 0; i < 100; ++i) matrix.data<double>()[i] = 1 + i % 10;
  const Array column = matrix.select(1, 1).detach();
  EXPECT_EQ(values(column), Values(10, 2));
  EXPECT_TRUE(column.is_contiguous());
  EXPECT_FALSE(column.is_attached());
}

// testInvalidLeverageMigrateDetach, testBadGenerationLeverageMigrateDetach
TEST(UpstreamCase, AStaleArrayCannotBeCopied) {
  Workspace workspace("w", basic());
  const Array stale = WITHIN(workspace.enter(), counting({5}));
  for (const bool is_reopened : {false, true}) {
    const Scope cycle = is_reopened ? workspace.enter() : Scope();
    EXPECT_ERROR(stale.leverage(), ScopeError, "stale");
    EXPECT_ERROR(stale.leverage_to(workspace), ScopeError, "stale");
    EXPECT_ERROR(stale.leverage_or_detach(workspace), ScopeError, "stale");
    EXPECT_ERROR(stale.detach(), ScopeError, "stale");
    EXPECT_ERROR(stale.migrate(), ScopeError, "stale");
    EXPECT_ERROR(stale.dup(), ScopeError, "stale");
    EXPECT_EQ(offset(workspace), 0);
  }
}

TEST(UpstreamCase, AThrowLeavesTheScope) {  // testBreakout2
  Workspace workspace("w", basic());
  EXPECT_ERROR(WITHIN(workspace.enter(), counting({-1})), std::invalid_argument, "negative");
  EXPECT_EQ(Workspace::current(), nullptr);
  EXPECT_FALSE(workspace.is_open());
}

TEST(UpstreamCase, EachThreadHasItsOwnCurrentWorkspace) {  // testMultithreading1
  std::array<Workspace*, 20> seen{};
  std::latch all_entered(seen.size());
  std::latch all_looked(seen.size());
  std::vector<std::jthread> threads;
  threads.reserve(seen.size());
  for (Workspace*& slot : seen) {
    threads.emplace_back([&] {
      Workspace workspace;
      const Scope cycle = workspace.enter();
      all_entered.arrive_and_wait();
      slot = Workspace::current();
      all_looked.arrive_and_wait();
    });
  }
  threads.clear();
  EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), 20);
}

TEST(UpstreamCase, ARingAdvancesAcrossCyclesAndWraps) {  // testUnboundedLoop1
  Workspace workspace("w", bump(ring(80'000)));
  for (std::size_t i = 1; i <= 101; ++i) {
    run_cycle(workspace, 800);
    EXPECT_EQ(offset(workspace), i <= 100 ? 800 * i : 800);
  }
}

TEST(UpstreamCase, SpillModeSpillsAndLearnsNothing) {  // testSpillMode_1, testSpillMode_2
  for (WorkspaceConfiguration configuration : {basic(), bump()}) {
    configuration.debug = DebugMode::SpillEverything;
    Workspace workspace("w", configuration);
    const std::size_t initial = capacity(workspace);
    Scope cycle = workspace.enter();
    EXPECT_TRUE(counting({100}).is_attached());
    EXPECT_EQ(offset(workspace), 0);
    EXPECT_EQ(workspace.stats().spilled_bytes, 800);
    cycle.close();
    cycle = workspace.enter();
    EXPECT_EQ(capacity(workspace), initial);
    EXPECT_EQ(workspace.stats().spilled_bytes, 0);
  }
}

TEST(UpstreamCase, BypassModeDetaches) {  // testBypassMode_1
  Workspace workspace("w", {.placement = BumpOptions{}, .debug = DebugMode::BypassEverything});
  const Array array = WITHIN(workspace.enter(), counting({2}));
  EXPECT_FALSE(array.is_attached());
  EXPECT_EQ(values(array), (Values{1, 2}));
}

TEST(UpstreamCase, AMappedFileKeepsItsBytesBetweenCycles) {  // testMmap1
  Workspace workspace("w", mapped(bump(fixed(1'000'000))));
  {
    const Scope cycle = workspace.enter();
    std::fill_n(Array::empty({100}, DataType::Float64).data<double>(), 100, 10);
  }
  const Scope cycle = workspace.enter();
  EXPECT_EQ(values(Array::empty({100}, DataType::Float64)), Values(100, 10));
}

// testMmapedWorkspaceLimits_1, testDeleteMappedFile_1, testDeleteMappedFile_2
TEST(UpstreamCase, AMappedFileSpillsPastItsEndAndCanBeDeleted) {
  const ScratchFolder folder;
  const std::string file = folder.path("mapped");
  EXPECT_ERROR(Workspace("w", mapped(bump({.initial_bytes = 200 * kMiB}), file)),
               std::invalid_argument, "LearningPolicy::Never");
  {
    Workspace workspace("w", mapped(bump({.initial_bytes = 200 * kMiB, .learning = Never}), file));
    const Scope cycle = workspace.enter();
    Array::empty({52'429'800}, DataType::Float32).at<float>({52'429'799}) = 1;
    EXPECT_EQ(workspace.stats().spilled_bytes, 200 * kMiB + 4000);
  }
  EXPECT_TRUE(std::filesystem::remove(file));
}

TEST(UpstreamCase, ANetworksOutputGoesToTheCallersWorkspace) {  // testOutputWorkspace
  auto network = LayerWorkspaceMgr::for_inference(bump());
  Workspace caller("caller", bump({.overallocation = 0.02,
                                   .cycles_before_learning = 1,
                                   .spill = Reallocate,
                                   .learning = OverTime}));
  for (int pass = 0; pass < 3; ++pass) {
    Scope callers_scope = caller.enter();
    Array output;
    {
      const auto layers = network.enter(ArrayType::Input, ArrayType::Activations);
      const Array batch = network.dup(ArrayType::Input, counting({3, 4}));
      output = network.dup(ArrayType::Activations, batch.slice(1, 0, 3)).leverage_to(caller);
    }
    EXPECT_EQ(output.workspace(), &caller);
    EXPECT_EQ(values(output), (Values{1, 2, 3, 5, 6, 7, 9, 10, 11}));
    callers_scope.close();
    EXPECT_FALSE(caller.is_open());
  }
}

TEST(UpstreamCase, ShapesHaveTheseWords) {  // testLongShape_1, testEmptyWithShape_*, testShape
  ShapeInfoProvider shapes;
  EXPECT_EQ(words(shapes.create_shape_information({5, 3}, DataType::Float64)),
            (Words{2, 5, 3, 3, 1, 16384, 1, 99}));
  EXPECT_EQ(words(shapes.create_shape_information({2, 0, 3}, DataType::Float32)),
            (Words{3, 2, 0, 3, 0, 0, 0, 8200, 0, 99}));
  EXPECT_EQ(words(shapes.create_shape_information({0}, DataType::Float32)),
            (Words{1, 0, 0, 8200, 0, 99}));
  EXPECT_EQ(words(shapes.create_shape_information({2, 4}, {1, 2}, 1, 'c', 16384)),
            (Words{2, 2, 4, 1, 2, 16384, 1, 99}));
}

TEST(UpstreamCase, EqualShapesShareAnAddressOutsideAnyWorkspace) {  // basic_test_1
  Workspace workspace("w", basic());
  const Array outside = Array::empty({5, 10, 15}, DataType::BFloat16, 'f');
  const Scope cycle = workspace.enter();
  const Array inside = Array::empty({5, 10, 15}, DataType::BFloat16, 'f');
  EXPECT_EQ(inside.shape_info().words().data(), outside.shape_info().words().data());
  EXPECT_EQ(offset(workspace), 1504);
}

TEST(UpstreamCase, ThreadsKeepTheirOwnContext) {  // test_thread_local.test_context
  std::latch entered(2);
  std::latch looked(2);
  const auto look_from = [&](Context context) {
    EXPECT_EQ(Context::current(), Context("cpu", 0));
    context.with_scope([&] {
      entered.arrive_and_wait();
      EXPECT_EQ(Context::current(), context);
      looked.arrive_and_wait();
    });
  };
  const std::jthread other(look_from, Context("gpu", 11));
  look_from(Context("cpu", 11));
}

TEST(UpstreamCase, ContextsNestWithoutAGpu) {  // test_context_macro
  Context("cpu", 42).with_scope([] {
    EXPECT_EQ(Context("gpu", 24).with_scope([] { return Context::current().device_id(); }), 24);
    EXPECT_EQ(Context::current().device_id(), 42);
  });
}

}  // namespace
}  // namespace tenure::test
