#include <tenure/plan/check.hpp>
#include <tenure/plan/plan.hpp>

#include "plan/pair_search.hpp"
#include "plan/reduce.hpp"
#include "plan/search.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <random>
#include <sstream>

namespace tenure {
namespace {

using Blocks = std::vector<Block>;

constexpr std::int64_t kTicks = 8;
/// One bit for each byte in use, at each tick.
using Grid = std::array<std::uint64_t, kTicks>;

/// Marks the block's bytes, unless one is taken or the block may not lie there.
bool paint(Grid& grid, const Block& block, std::size_t offset) {
  if (offset % block.alignment != 0 || offset != block.offset.value_or(offset)) return false;
  for (std::int64_t tick = block.lower; tick < block.upper; ++tick) {
    Gap used{.window_upper = block.size};
    for (const Gap& gap : block.gaps) {
      if (gap.lower <= tick && tick < gap.upper) used = gap;
    }
    const std::uint64_t bytes = ((1ULL << used.window_upper) - (1ULL << used.window_lower))
                                << offset;
    if ((grid.at(tick) & bytes) != 0) return false;
    grid.at(tick) |= bytes;
  }
  return true;
}

/// Tries every offset of every block.
bool fits(std::span<const Block> blocks, std::size_t height, const Grid& grid = {}) {
  if (blocks.empty()) return true;
  for (std::size_t offset = 0; offset + blocks[0].size <= height; ++offset) {
    Grid next = grid;
    if (paint(next, blocks[0], offset) && fits(blocks.subspan(1), height, next)) return true;
  }
  return false;
}

bool is_valid(const Blocks& blocks, const std::vector<std::size_t>& offsets) {
  Grid grid{};
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (!paint(grid, blocks[index], offsets.at(index))) return false;
  }
  return true;
}

template <class Integer>
Integer pick(Integer least, Integer most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<Integer>(least, most + 1));
}

bool one_in(int count) { return pick(1, count) == count; }

std::vector<Gap> pick_gaps(const Block& block) {
  std::vector<Gap> gaps;
  for (std::int64_t tick = block.lower; tick < block.upper && one_in(2); tick = gaps.back().upper) {
    Gap gap{.lower = pick(tick, block.upper - 1)};
    gap.upper = pick(gap.lower + 1, block.upper);
    if (one_in(2)) {
      gap.window_lower = pick<std::size_t>(0, block.size);
      gap.window_upper = pick(gap.window_lower, block.size);
    }
    gaps.push_back(gap);
  }
  return gaps;
}

/// Each feature is absent from some instances, because the planner has short cuts for that.
Blocks pick_blocks() {
  const bool mixed_alignment = one_in(2);
  const std::size_t common_alignment = one_in(4) ? pick<std::size_t>(2, 4) : 1;
  const bool with_pins = one_in(3);
  const bool with_gaps = one_in(2);
  Grid pins{};
  Blocks blocks(pick<std::size_t>(1, 7));
  for (Block& block : blocks) {
    block.lower = pick<std::int64_t>(0, kTicks - 1);
    block.upper = one_in(20) ? block.lower : pick(block.lower + 1, kTicks);
    block.size = one_in(20) ? 0 : pick<std::size_t>(1, 4);
    block.alignment = mixed_alignment ? pick<std::size_t>(1, 4) : common_alignment;
    if (with_gaps) block.gaps = pick_gaps(block);
    if (!with_pins || !one_in(3)) continue;
    const std::size_t offset = block.alignment * pick<std::size_t>(0, 3);
    if (paint(pins, block, offset)) block.offset = offset;
  }
  return blocks;
}

template <class Property>
void expect_always(Property property) {
  const rc::detail::TestParams parameters{.seed = 1, .maxSuccess = 3000};
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

TEST(AgainstBruteForce, TheCheckerAgrees) {
  expect_always([] {
    const Blocks blocks = pick_blocks();
    std::vector<std::size_t> offsets = plan_offsets(blocks, {.steps = 0}).offsets;
    offsets[pick<std::size_t>(0, blocks.size() - 1)] = pick<std::size_t>(0, 12);
    RC_ASSERT(!check_plan(blocks, offsets) == is_valid(blocks, offsets));
  });
}

TEST(AgainstBruteForce, EarlyPlansAreValidAndTheirBoundsAreTrue) {
  expect_always([] {
    const Blocks blocks = pick_blocks();
    const Plan plan = plan_offsets(blocks, {.steps = pick<std::uint64_t>(0, 20'000)});
    RC_ASSERT(is_valid(blocks, plan.offsets));
    RC_ASSERT(!check_plan(blocks, plan.offsets, plan.height));
    RC_ASSERT(plan.lower_bound == 0 || !fits(blocks, plan.lower_bound - 1));
  });
}

TEST(AgainstBruteForce, TheLowestPlanIsFoundAndProved) {
  expect_always([] {
    const Blocks blocks = pick_blocks();
    const Plan plan = plan_offsets(blocks);
    RC_ASSERT(is_valid(blocks, plan.offsets));
    RC_ASSERT(!check_plan(blocks, plan.offsets, plan.height));
    RC_ASSERT(plan.lower_bound == plan.height);
    if (plan.height == 0) return;
    RC_ASSERT(!fits(blocks, plan.height - 1));
    RC_ASSERT(plan_offsets(blocks, {.capacity = plan.height}).height == plan.height);
    RC_ASSERT(plan_offsets(blocks, {.capacity = plan.height - 1}).lower_bound == plan.height);
  });
}

/// Tight, with many equal lifetimes and sizes, which is where the search takes its short cuts.
Blocks pick_tight_blocks(std::mt19937& random) {
  const std::size_t common_alignment = random() % 4 == 0 ? 2 : 1;
  const bool is_mixed = random() % 4 == 0;
  Grid grid{};
  std::array<std::size_t, kTicks> loads{};
  Blocks blocks;
  for (int attempt = 0; attempt < 40 && blocks.size() < 13; ++attempt) {
    Block block{.lower = static_cast<std::int64_t>(random() % kTicks), .size = 1 + random() % 4};
    block.upper = std::min(kTicks, block.lower + 1 + static_cast<std::int64_t>(random() % 4));
    const std::span life(loads.begin() + block.lower, loads.begin() + block.upper);
    if (*std::max_element(life.begin(), life.end()) + block.size > 8) continue;
    for (std::size_t& load : life) load += block.size;
    block.alignment = is_mixed ? 1 + random() % 3 : common_alignment;
    const std::size_t pin = random() % 30;
    if (is_mixed && pin < 6 && paint(grid, block, pin)) block.offset = pin;
    blocks.push_back(block);
  }
  return blocks;
}

// Heuristics settle most small instances before any search runs. The pair search shares no rule
// with the main one, so each is the other's oracle at sizes that brute force cannot reach.
TEST(BothSearches, AgreeAtEveryHeight) {
  constexpr std::uint64_t kEndless = UINT64_MAX;
  std::mt19937 seeds(1);
  int proofs_above_the_load = 0;
  for (int round = 0; round < 3000; ++round) {
    const planner::Reduction reduction = planner::reduce(pick_tight_blocks(seeds));
    for (const planner::PartRange& range : reduction.parts) {
      const planner::Part part = reduction.part(range);
      planner::Budget budget;
      planner::Random random(seeds());
      const planner::Merits merits(part, budget);
      planner::Search search(part, merits, budget, random);
      planner::PairSearch pairs(part, budget, random);
      const std::vector<planner::Bytes> loads = part.loads();
      for (planner::Bytes height = *std::max_element(loads.begin(), loads.end()) - 1;; ++height) {
        const planner::Verdict verdict = search.run(height, kEndless);
        ASSERT_EQ(verdict, pairs.run(height, kEndless)) << "round " << round << ", " << height;
        if (verdict == planner::Verdict::Fits) break;
        proofs_above_the_load += height >= *std::max_element(loads.begin(), loads.end()) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(proofs_above_the_load, 100);
}

}  // namespace
}  // namespace tenure
