#include "workspace/pool/range_allocator.hpp"

#include <gmock/gmock.h>

#include <iterator>
#include <random>

#include "base/align.hpp"
#include "pool/range_model.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

/// Nothing is mapped here, so touching an address would crash.
constexpr std::uintptr_t kRangeStart = std::uintptr_t{1} << 56;
constexpr std::size_t kGranule = detail::RangeAllocator::kGranule;

struct RangeAllocator : ::testing::Test {
  std::uintptr_t take(std::size_t size) { return ranges.take(size, kGranule, {.requested = size}); }

  /// Blocks of these sizes in a range that has no other room, and with no two side by side.
  std::vector<std::uintptr_t> take_apart(const std::vector<std::size_t>& sizes) {
    ranges.add_range(kRangeStart,
                     std::accumulate(sizes.begin(), sizes.end(), sizes.size() * kGranule));
    std::vector<std::uintptr_t> taken;
    for (const std::size_t size : sizes) {
      taken.push_back(take(size));
      take(kGranule);
    }
    return taken;
  }

  [[nodiscard]] SpanMap blocks() const {
    SpanMap found;
    ranges.for_each_block([&](auto address, auto size, auto&) { found[address] = size; });
    return found;
  }

  [[nodiscard]] SpanMap large_gaps() const {
    SpanMap found;
    ranges.for_each_large_free_span([&](auto address, auto size) { found[address] = size; });
    return found;
  }

  void TearDown() override { EXPECT_TRUE(ranges.is_consistent()); }

  detail::RangeAllocator ranges;
};

TEST_F(RangeAllocator, RefusesWhatDoesNotFitAndChangesNothing) {
  EXPECT_EQ(take(kGranule), 0);
  ranges.add_range(kRangeStart, kMiB);
  EXPECT_EQ(take(kMiB + kGranule), 0);
  EXPECT_EQ(take(detail::kMaxBytes), 0);
  EXPECT_EQ(take(kMiB), kRangeStart);
  EXPECT_EQ(take(kGranule), 0);
}

TEST_F(RangeAllocator, TakesTheBestFitToTheGranule) {
  const auto taken = take_apart({kMiB + 192, kMiB, kMiB + 128, 2 * kMiB});
  for (const std::uintptr_t block : taken) ranges.give_back(block);
  EXPECT_EQ(take(kMiB + 64), taken[2]);
  EXPECT_EQ(take(kMiB + 64), taken[0]);
  EXPECT_EQ(take(kMiB + 64), taken[3]);
}

TEST_F(RangeAllocator, AmongEqualLargeSpansTakesTheLowest) {
  const auto taken = take_apart({4096, 4096, 4096});
  for (const int i : {2, 0, 1}) ranges.give_back(taken[i]);
  for (const int i : {0, 1, 2}) EXPECT_EQ(take(4096), taken[i]);
}

TEST_F(RangeAllocator, AmongEqualSmallSpansTakesTheLastFreed) {
  const auto taken = take_apart({4032, 4032, 4032});
  for (const int i : {2, 0, 1}) ranges.give_back(taken[i]);
  for (const int i : {1, 0, 2}) EXPECT_EQ(take(4032), taken[i]);
}

TEST_F(RangeAllocator, AFreedBlockMergesWithBothNeighbours) {
  ranges.add_range(kRangeStart, 3 * kMiB);
  const std::array taken{take(kMiB), take(kMiB), take(kMiB)};
  EXPECT_FALSE(ranges.give_back(taken[0])->emptied_range);
  EXPECT_FALSE(ranges.give_back(taken[2])->emptied_range);
  EXPECT_TRUE(ranges.give_back(taken[1])->emptied_range);
  EXPECT_EQ(take(3 * kMiB), kRangeStart);
}

TEST_F(RangeAllocator, RangesThatTouchNeverMerge) {
  ranges.add_range(kRangeStart, kMiB);
  ranges.add_range(kRangeStart + kMiB, kMiB);
  ASSERT_EQ(take(kMiB), kRangeStart);
  EXPECT_FALSE(ranges.resize(kRangeStart, 2 * kMiB));
  EXPECT_TRUE(ranges.give_back(kRangeStart)->emptied_range);
  EXPECT_EQ(take(2 * kMiB), 0);
}

TEST_F(RangeAllocator, AnAlignedBlockIsAtItsPhaseAndWhatItSkipsStaysFree) {
  ranges.add_range(kRangeStart + 8 * kKiB, 2 * kMiB);
  EXPECT_EQ(ranges.take(kKiB, kMiB, {}, 4 * kKiB), kRangeStart + kMiB + 4 * kKiB);
  EXPECT_EQ(take(kMiB - 4 * kKiB), kRangeStart + 8 * kKiB);
}

TEST_F(RangeAllocator, PassesOverABestFitThatIsMisaligned) {
  ranges.add_range(kRangeStart + kGranule, 4096);
  ranges.add_range(kRangeStart + kMiB + kGranule, 8192 - kGranule);
  EXPECT_EQ(ranges.take(4096, 4096, {}), kRangeStart + kMiB + 4096);
}

TEST_F(RangeAllocator, KnowsABlockOnlyByItsStartAndOnlyWhileItLives) {
  EXPECT_FALSE(ranges.give_back(kRangeStart));
  EXPECT_EQ(ranges.note_of(kRangeStart), nullptr);
  ranges.add_range(kRangeStart, kMiB);
  const std::array taken{take(kKiB), take(kKiB)};
  ASSERT_TRUE(ranges.give_back(taken[0]));
  for (const std::uintptr_t address : {taken[0], taken[1] + kGranule, taken[1] + kKiB}) {
    EXPECT_EQ(ranges.note_of(address), nullptr);
    EXPECT_FALSE(ranges.give_back(address));
  }
  EXPECT_EQ(blocks(), (SpanMap{{taken[1], kKiB}}));
}

TEST_F(RangeAllocator, ANoteComesBackAsItWasLastWritten) {
  ranges.add_range(kRangeStart, kMiB);
  const std::uintptr_t block = ranges.take(kKiB, kGranule, {.requested = 1000, .cycle = 7});
  ranges.note_of(block)->cycle += 1;
  const auto freed = ranges.give_back(block).value();
  EXPECT_EQ(freed.size, kKiB);
  EXPECT_EQ(freed.note.requested, 1000);
  EXPECT_EQ(freed.note.cycle, 8);
}

TEST_F(RangeAllocator, ACutLeavesTheRestAsABlockWithAnEmptyNote) {
  ranges.add_range(kRangeStart, kMiB);
  const std::uintptr_t block = take(3 * kKiB);
  ranges.cut(block, kKiB, {.requested = 1});
  EXPECT_EQ(ranges.note_of(block)->requested, 1);
  EXPECT_EQ(ranges.note_of(block + kKiB)->requested, 0);
  ranges.cut(block, kKiB, {.requested = 2});
  EXPECT_EQ(ranges.note_of(block)->requested, 2);
  EXPECT_EQ(blocks(), (SpanMap{{block, kKiB}, {block + kKiB, 2 * kKiB}}));
}

TEST_F(RangeAllocator, ABlockGrowsOnlyOverTheFreeAddressesAfterIt) {
  const std::uintptr_t block = take_apart({3 * kMiB})[0];
  ASSERT_TRUE(ranges.resize(block, kMiB));
  EXPECT_EQ(large_gaps(), (SpanMap{{block + kMiB, 2 * kMiB}}));
  EXPECT_FALSE(ranges.resize(block, 3 * kMiB + kGranule));
  EXPECT_EQ(ranges.size_at(block), kMiB);
  EXPECT_TRUE(ranges.resize(block, 3 * kMiB));
  EXPECT_EQ(ranges.size_at(block), 3 * kMiB);
  EXPECT_EQ(take(kGranule), 0);
}

TEST_F(RangeAllocator, RemovesARangeOnlyWhileAllOfItIsFree) {
  for (const std::size_t i : {0, 1, 2}) ranges.add_range(kRangeStart + i * kMiB, kMiB);
  ASSERT_EQ(take(kGranule), kRangeStart);
  EXPECT_FALSE(ranges.remove_range_if_free(kRangeStart, kMiB));
  EXPECT_TRUE(ranges.remove_range_if_free(kRangeStart + 2 * kMiB, kMiB));
  EXPECT_EQ(ranges.remove_any_free_range(kMiB), kRangeStart + kMiB);
  EXPECT_EQ(ranges.remove_any_free_range(kMiB), 0);
  EXPECT_EQ(large_gaps(), (SpanMap{{kRangeStart + kGranule, kMiB - kGranule}}));
}

TEST_F(RangeAllocator, ForgetsChosenPartsAndNothingMergesAcrossThem) {
  ranges.add_range(kRangeStart, 5 * kMiB);
  const auto next_odd_mebibyte = [](std::uintptr_t address, std::size_t size) {
    return std::span(detail::pointer_to(address + kMiB), size > kMiB ? kMiB : 0);
  };
  SpanMap forgotten;
  ranges.remove_free_parts(next_odd_mebibyte, [&](std::span<std::byte> part) {
    forgotten[detail::address_of(part.data())] = part.size();
  });
  EXPECT_EQ(forgotten, (SpanMap{{kRangeStart + kMiB, kMiB}, {kRangeStart + 3 * kMiB, kMiB}}));

  const std::array taken{take(kMiB), take(kMiB), take(kMiB)};
  EXPECT_THAT(taken,
              ::testing::ElementsAre(kRangeStart, kRangeStart + 2 * kMiB, kRangeStart + 4 * kMiB));
  EXPECT_EQ(take(kGranule), 0);
  for (const std::uintptr_t block : taken) EXPECT_TRUE(ranges.give_back(block)->emptied_range);
}

// Notes live in the bookkeeping, so the address of one shows whether that was allocated again.

TEST_F(RangeAllocator, AllocatesNothingForTheBlocksThatItHasReservedFor) {
  ranges.add_range(kRangeStart, kGiB);
  const std::uintptr_t block = take(kGranule);
  ranges.reserve_for(1000);
  const detail::BlockNote* const note = ranges.note_of(block);
  for (int i = 0; i < 1000; ++i) ranges.take(4096, 8192, {});  // each also leaves a gap
  EXPECT_EQ(ranges.note_of(block), note);
}

TEST_F(RangeAllocator, CompactsOnlyOnceMostSpansAreGoneAndKeepsTheRest) {
  ranges.add_range(kRangeStart, 8000 * kKiB);
  ranges.add_range(kRangeStart + 8000 * kKiB, kGiB);
  for (int i = 0; i < 8000; ++i) take(kKiB);
  const detail::BlockNote* const note = ranges.note_of(kRangeStart);
  ranges.compact();
  EXPECT_EQ(ranges.note_of(kRangeStart), note);

  for (std::size_t i = 0; i < 8000; ++i) {
    if (i % 100 != 0) ranges.give_back(kRangeStart + i * kKiB);
  }
  const SpanMap kept = blocks();
  const SpanMap gaps = large_gaps();
  ranges.compact();
  EXPECT_NE(ranges.note_of(kRangeStart), note);
  EXPECT_EQ(blocks(), kept);
  EXPECT_EQ(large_gaps(), gaps);
  for (const auto& block : kept) EXPECT_EQ(ranges.give_back(block.first)->note.requested, kKiB);
  EXPECT_EQ(large_gaps(), (SpanMap{{kRangeStart, 8000 * kKiB}, {kRangeStart + 8000 * kKiB, kGiB}}));
}

TEST_F(RangeAllocator, AgreesWithAModelOverRandomCalls) {
  RangeModel model{.ranges = {{kRangeStart, kMiB}, {kRangeStart + kMiB, kMiB / 2}}};
  for (const auto& [address, size] : model.ranges) ranges.add_range(address, size);
  std::mt19937 random(14);

  for (int step = 0; step < 4000; ++step) {
    SCOPED_TRACE(step);
    const std::size_t most_granules = std::size_t{1} << random() % 12;
    const std::size_t size = (1 + random() % most_granules) * kGranule;
    const auto call = model.blocks.empty() ? 0 : random() % (model.blocks.size() < 100 ? 8 : 14);
    if (call < 3) {
      const auto [lowest, room] = model.best_fit(size);
      const std::uintptr_t address = take(size);
      ASSERT_EQ(model.gap_around(address, size), room);
      ASSERT_TRUE(address == lowest || (room != 0 && room < 4096));
      if (address != 0) model.blocks[address] = size;
    } else if (call == 3) {
      const std::size_t alignment = kGranule << random() % 10;
      const std::size_t phase = random() * kGranule % alignment;
      if (const std::uintptr_t address = ranges.take(size, alignment, {}, phase)) {
        ASSERT_EQ(address % alignment, phase);
        ASSERT_NE(model.gap_around(address, size), 0);
        model.blocks[address] = size;
      } else {
        ASSERT_EQ(model.best_fit(size + alignment - kGranule).second, 0);
      }
    } else {
      const auto place = static_cast<std::ptrdiff_t>(random() % model.blocks.size());
      const auto [address, old_size] = *std::next(model.blocks.begin(), place);
      if (call == 4) {
        const bool fits = size <= model.room_of(address);
        ASSERT_EQ(ranges.resize(address, size), fits);
        if (fits) model.blocks[address] = size;
      } else if (call == 5 && size < old_size) {
        ranges.cut(address, size, {});
        model.blocks[address] = size;
        model.blocks[address + size] = old_size - size;
      } else {
        ASSERT_EQ(ranges.give_back(address).value().size, old_size);
        model.blocks.erase(address);
      }
    }
    ASSERT_TRUE(ranges.is_consistent());
    ASSERT_EQ(blocks(), model.blocks);
    ASSERT_EQ(large_gaps(), model.gaps(4096));
  }
}

}  // namespace
}  // namespace tenure::test
