#include <tenure/plan/check.hpp>
#include <tenure/plan/plan.hpp>

#include "plan/budget.hpp"
#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/instances.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <stdexcept>

namespace tenure {
namespace {

using Blocks = std::vector<Block>;
using Offsets = std::vector<std::size_t>;
using std::invalid_argument;
using test::crowded_blocks;

/// Cuts a random block in two, across time or across bytes, until there are 200.
Blocks cut_up_box(std::size_t height, unsigned seed) {
  std::mt19937 random(seed);
  Blocks blocks = {{0, 1000, height}};
  while (blocks.size() < 200) {
    Block& block = blocks[random() % blocks.size()];
    Block rest = block;
    if (random() % 2 == 0) {
      block.upper = rest.lower +=
          (block.upper - block.lower) * static_cast<std::int64_t>(20 + random() % 60) / 100;
    } else {
      rest.size -= block.size = block.size * (20 + random() % 60) / 100;
    }
    blocks.push_back(rest);
  }
  return blocks;
}

Plan checked_plan(const Blocks& blocks, const PlanOptions& options = {}) {
  Plan plan = plan_offsets(blocks, options);
  const auto violation = check_plan(blocks, plan.offsets, plan.height);
  EXPECT_FALSE(violation) << violation->reason;
  return plan;
}

std::string violation_of(const Blocks& blocks, const Offsets& offsets,
                         std::optional<std::size_t> capacity = {}) {
  const auto violation = check_plan(blocks, offsets, capacity);
  if (!violation) return "none";
  const std::string other =
      violation->other_block ? " and " + std::to_string(*violation->other_block) : "";
  return std::to_string(violation->block) + other + " " + violation->reason;
}

TEST(CheckPlan, BlocksMayTouchInTimeAndInSpace) {
  EXPECT_EQ(violation_of({{0, 3, 4}, {3, 9, 4}, {0, 9, 4}}, {0, 0, 4}, 8), "none");
}

TEST(CheckPlan, NamesTheBlocksAndTheFault) {
  EXPECT_EQ(violation_of({{0, 1, 9}, {0, 4, 4}, {3, 9, 4}}, {7, 3, 0}),
            "1 and 2 both use byte 3 at time 3");
  EXPECT_THAT(violation_of({{0, 3, 4, 8}}, {4}), testing::HasSubstr("alignment, 8"));
  EXPECT_THAT(violation_of({{0, 3, 4, 1, 2}}, {4}), testing::HasSubstr("pinned to 2"));
  EXPECT_THAT(violation_of({{0, 3, 4}}, {4}, 7), testing::HasSubstr("capacity, 7"));
  EXPECT_THAT(violation_of({{0, 3, 4}}, {SIZE_MAX - 1}), testing::HasSubstr("ends above"));
  EXPECT_ERROR(violation_of({{0, 3, 4}}, {}), invalid_argument, "1 blocks but 0 offsets");
}

TEST(CheckPlan, AGapFreesAllButItsWindow) {
  const Blocks blocks = {{0, 9, 8, 1, std::nullopt, {{2, 5, 0, 2}}}, {2, 5, 6}};
  EXPECT_EQ(violation_of(blocks, {0, 2}), "none");
  EXPECT_EQ(violation_of(blocks, {0, 1}), "0 and 1 both use byte 1 at time 2");
}

TEST(PlanOffsets, NoBlocksNeedNoMemory) { EXPECT_EQ(checked_plan({}).height, 0); }

TEST(PlanOffsets, NestedLifetimesReachTheFloorWithoutAnyBudget) {
  Blocks blocks;
  for (std::int64_t depth = 0; depth < 1000; ++depth) {
    blocks.push_back({2 * depth, 10'000 - depth, static_cast<std::size_t>(64 + depth % 7)});
    blocks.push_back({2 * depth + 1, 2 * depth + 2, static_cast<std::size_t>(5000 + depth % 11)});
  }
  const Plan plan = checked_plan(blocks, {.steps = 0});
  EXPECT_EQ(plan.height, plan.floor);
}

TEST(PlanOffsets, TheBoundCountsThePaddingThatAlignmentForces) {
  const Plan plan = checked_plan({{0, 2, 10, 64}, {0, 2, 20, 64}, {1, 3, 30, 64}});
  EXPECT_EQ(plan.floor, 60);
  EXPECT_EQ(plan.lower_bound, 138);
}

TEST(PlanOffsets, ProvesThatTheFloorIsOutOfReach) {
  Blocks blocks = test::blocks_above_their_floor();
  for (Block& block : blocks) block.size = (block.size << 30) + block.size;
  blocks.push_back({100, 101, 1});  // leaves no common factor to skip heights by
  const Plan plan = checked_plan(blocks);
  EXPECT_EQ(plan.height, plan.floor / 7 * 8);
  EXPECT_EQ(plan.lower_bound, plan.height);
}

TEST(PlanOffsets, ReassemblesABoxThatWasCutUp) {
  constexpr std::size_t kHeight = 1'000'000;
  for (unsigned seed = 0; seed < 5; ++seed) {
    const Blocks blocks = cut_up_box(kHeight, seed);
    EXPECT_GT(checked_plan(blocks, {.steps = 0}).height, kHeight);
    EXPECT_EQ(checked_plan(blocks, {.capacity = kHeight, .steps = 1'000'000'000}).height, kHeight);
  }
}

TEST(PlanOffsets, InterlocksBlocksWithGaps) {
  // Each is a hook: the first lies below the second at time 0, and above it at time 2.
  const Blocks blocks = {{0, 3, 3, 1, std::nullopt, {{0, 1, 0, 1}, {1, 2}, {2, 3, 2, 3}}},
                         {0, 3, 3, 1, std::nullopt, {{0, 1, 1, 3}, {2, 3, 0, 2}}}};
  EXPECT_EQ(checked_plan(blocks).offsets, Offsets({0, 0}));
}

TEST(PlanOffsets, AlignmentPinsAndGapsHoldTogetherOnLargerInputs) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    Blocks blocks;
    for (std::int64_t time = 0; time < 60; ++time) {
      const auto length = static_cast<std::int64_t>(3 + random() % 12);
      Block& block = blocks.emplace_back(Block{time, time + length, 1 + random() % 100});
      block.alignment = 1 + random() % 8;
      if (random() % 3 == 0) block.gaps = {{time + 1, time + length - 1, 0, block.size / 2}};
    }
    const Offsets offsets = checked_plan(blocks, {.steps = 2'000'000}).offsets;
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      if (random() % 4 == 0) blocks[index].offset = offsets[index];
    }
    const Plan plan = checked_plan(blocks, {.steps = 2'000'000});
    EXPECT_TRUE(check_plan(blocks, offsets, plan.lower_bound - 1)) << "the bound is too high";
  }
}

TEST(PlanOffsets, MoreStepsGiveALowerPlanAndTheGapIsReported) {
  const Blocks blocks = crowded_blocks(500);
  const Plan first = checked_plan(blocks, {.steps = 0});
  const Plan later = checked_plan(blocks, {.steps = 10'000'000});
  EXPECT_LT(later.height, first.height);
  EXPECT_GT(later.height, later.lower_bound);
  EXPECT_NEAR(static_cast<double>(later.steps), 10e6, 1e6);
}

TEST(PlanOffsets, StopsOnceWithinTheCapacity) {
  const Blocks blocks = crowded_blocks(500);
  const Plan first = checked_plan(blocks, {.steps = 0});
  EXPECT_EQ(checked_plan(blocks, {.capacity = first.height}).steps, first.steps);
  const Plan lower = checked_plan(blocks, {.capacity = first.height - 1});
  EXPECT_LT(lower.height, first.height);
  EXPECT_LT(lower.steps, planner::Budget::kQuick);
}

TEST(PlanOffsets, KeepsAPlanWhenNoneCanFit) {
  const Plan plan = checked_plan(crowded_blocks(500), {.capacity = 100});
  EXPECT_GT(plan.lower_bound, 100);
  EXPECT_LT(plan.steps, planner::Budget::kQuick);
}

TEST(PlanOffsets, TheOrderOfTheBlocksChangesNothing) {
  Blocks blocks = crowded_blocks(500);
  const auto offsets_by_start = [&] {
    const Plan plan = checked_plan(blocks, {.steps = 20'000'000});
    Offsets offsets(blocks.size());
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      offsets.at(static_cast<std::size_t>(blocks[index].lower)) = plan.offsets[index];
    }
    return offsets;
  };
  const Offsets expected = offsets_by_start();
  std::reverse(blocks.begin(), blocks.end());
  EXPECT_EQ(offsets_by_start(), expected);
  std::shuffle(blocks.begin(), blocks.end(), std::mt19937(2));
  EXPECT_EQ(offsets_by_start(), expected);
}

TEST(PlanOffsets, ProgressOnlyImprovesAndCanStopEveryThread) {
  std::vector<std::size_t> heights;
  const auto record = [&](const PlanBounds& bounds) {
    heights.push_back(bounds.height);
    return heights.size() < 10;
  };
  const Plan plan =
      checked_plan(crowded_blocks(500), {.steps = UINT64_MAX, .threads = 3, .on_progress = record});
  ASSERT_EQ(heights.size(), 10);
  EXPECT_TRUE(std::is_sorted(heights.rbegin(), heights.rend()));
  EXPECT_LE(plan.height, heights.back());
}

TEST(PlanOffsets, AnExceptionFromProgressReachesTheCaller) {
  int calls = 0;
  const auto fail = [&](const PlanBounds&) {
    return ++calls < 3 ? true : throw std::runtime_error("interrupted");
  };
  EXPECT_ERROR(
      plan_offsets(crowded_blocks(500), {.steps = UINT64_MAX, .threads = 2, .on_progress = fail}),
      std::runtime_error, "interrupted");
}

TEST(PlanOffsets, ATimeoutOfZeroGivesTheFirstPlan) {
  const Blocks blocks = crowded_blocks(500);
  EXPECT_EQ(checked_plan(blocks, {.timeout = std::chrono::seconds(0)}).offsets,
            checked_plan(blocks, {.steps = 0}).offsets);
}

TEST(PlanOffsets, RefusesWhatHasNoPlan) {
  EXPECT_ERROR(plan_offsets(Blocks{{0, 1, 1}, {5, 2, 1}}), invalid_argument, "block 1", "[5, 2)");
  EXPECT_ERROR(plan_offsets(Blocks{{0, 1, 1}, {0, 2, 4, 1, 0}, {1, 3, 4, 1, 3}}), invalid_argument,
               "pinned blocks 1 and 2", "byte 3");
  EXPECT_ERROR(plan_offsets(Blocks{{0, 2, 4, 8, 4}}), invalid_argument, "pinned block 0");
  EXPECT_ERROR(plan_offsets(Blocks(5, {0, 1, std::size_t{1} << 60})), invalid_argument, "2^62");
  EXPECT_ERROR(plan_offsets({}, {.threads = 0}), invalid_argument, "1 or more");
  EXPECT_ERROR(plan_offsets({}, {.timeout = std::chrono::seconds(-1)}), invalid_argument, "-1");
}

TEST(Plan, OneUnalignedBlockDoesNotCollapseTheBound) {
  Blocks blocks(20, {0, 1, 1, 64});
  blocks.push_back({0, 1, 1});
  EXPECT_EQ(checked_plan(blocks).lower_bound, 19 * 64 + 1);
}

TEST(Plan, KeepsItsBestWhenMemoryOrThreadsRunOut) {
  SKIP_IF_SANITIZED();
  test::in_child([] {
    const Blocks blocks = crowded_blocks(2000);
    test::set_limit(RLIMIT_AS, test::mapped_bytes() + (std::size_t{50} << 20));
    EXPECT_EQ(checked_plan(blocks, {.steps = 20'000'000, .threads = 256}).offsets.size(), 2000);
  });
}

TEST(Plan, RulesThatClimbByAlignmentUseNoMemory) {
  SKIP_IF_SANITIZED();
  const Blocks blocks = {{1, 2, 1 << 30, 2},
                         {0, 2, 9, 4, {}, {{0, 1, 0, 1}, {1, 2, 4, 7}}},
                         {0, 2, 6, 4, {}, {{1, 2, 0, 3}}},
                         {1, 2, 8},
                         {0, 2, 4, 2},
                         {0, 2, 9}};
  test::reset_peak_resident();
  const std::size_t before = test::resident_bytes();
  checked_plan(blocks, {.steps = 100'000'000});
  EXPECT_LE(test::peak_resident_bytes(), before + (std::size_t{16} << 20));
}

}  // namespace
}  // namespace tenure
