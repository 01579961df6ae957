// Streams have addresses of their own, so that none waits for another.

#include <tenure/workspace/framework.hpp>

#include <array>
#include <deque>
#include <optional>
#include <random>
#include <set>

#include "gpu/support.hpp"

namespace tenure::test {
namespace {

/// By the size of the blocks, because small ones take another way.
class Lanes : public testing::TestWithParam<std::size_t> {
 protected:
  /// A training step whose batch a side stream has fetched. The sizes vary.
  void step() {
    const Scope cycle = ws.enter();
    const std::size_t batch_bytes = bytes - random() % (bytes / 2);
    void* const batch = side.allocate(ws, batch_bytes);
    side.fill(batch, 1, 1);
    record_stream(batch, *standard);
    for (const std::size_t activation_bytes : {bytes, 64 * kMiB}) {
      void* const activation = standard.allocate(ws, activation_bytes);
      standard.copy(activation, batch, 1);
      deallocate(activation);
    }
    deallocate(batch);
  }

  /// Frees a block of the default stream's that `side` is still to read.
  void* free_while_in_use(Workspace& workspace, std::size_t block_bytes) const {
    void* const block = standard.allocate(workspace, block_bytes);
    side.stall();
    side.fill(block, 1, 1);
    record_stream(block, *side);
    deallocate(block);
    return block;
  }

  std::size_t bytes = GetParam();
  std::mt19937 random{1};
  Workspace ws{"gpu", on_gpu()};
  TestStream standard{/*is_default=*/true};
  TestStream side;
};

TEST_P(Lanes, APrefetchingStreamNeverWaitsWhileTheHostIsAFewStepsAhead) {
  SKIP_ON_HARDWARE();
  const CallCount waits{"cuStreamWaitEvent", "cuCtxSynchronize"};
  for (int i = 0; i < 300; ++i) {
    step();
    if (i % 3 == 0) standard.finish();
  }
  EXPECT_EQ(waits.since(), 0);
  EXPECT_LE(ws.stats().resident_bytes, 72 * kMiB + 6 * bytes);
}

TEST_P(Lanes, ABatchOfManyBlocksIsHeldBackWholeUntilAnyStreamFindsItDone) {
  SKIP_ON_HARDWARE();
  const CallCount waits{"cuStreamWaitEvent", "cuCtxSynchronize"};
  for (int i = 0; i < 12; ++i) {
    std::array<void*, 8> batch{};
    for (void*& block : batch) block = side.allocate(ws, 5 * bytes);
    if (i % 3 == 0) standard.finish();
    for (void* const block : batch) {
      standard.fill(block, 1, 1);
      record_stream(block, *standard);
      deallocate(block);
    }
  }
  EXPECT_EQ(waits.since(), 0);
  EXPECT_GE(detail::driver_usage(ws).held_back_blocks, 8);
  standard.finish();
  deallocate(standard.allocate(ws, 1));
  EXPECT_EQ(detail::driver_usage(ws).held_back_blocks, 0);
}

TEST_P(Lanes, AHostThatNeverWaitsHoldsBackOnlySoMuchAndLosesNoData) {
  void* const seen = standard.allocate(ws, 256);
  for (unsigned char i = 0; i < 100; ++i) {
    auto* const batch = static_cast<std::byte*>(side.allocate(ws, 8 * kMiB));
    side.fill(batch, 1, i);
    side.finish();
    if (i == 0) standard.stall();
    standard.copy(static_cast<std::byte*>(seen) + i, batch, 1);
    record_stream(batch, *standard);
    deallocate(batch);
  }
  EXPECT_LE(ws.stats().resident_bytes, 80 * kMiB);
  for (int i = 0; i < 100; ++i)
    EXPECT_TRUE(standard.reads(static_cast<std::byte*>(seen) + i, 1, i));
  deallocate(seen);
}

TEST_P(Lanes, ABlockThatIsHeldBackIsFreeToTheProgram) {
  SKIP_ON_HARDWARE();
  void* const block = free_while_in_use(ws, bytes);
  EXPECT_EQ(ws.stats().live_bytes, 0);
  EXPECT_EQ(block_size(block), 0);
  EXPECT_ERROR(deallocate(block), std::invalid_argument, "not a live block");
  const PagedBlock meanwhile(standard.allocate(ws, bytes));
  EXPECT_EQ(block_size(block), 0);
  side.finish();
  const PagedBlock afterwards(standard.allocate(ws, bytes));
  EXPECT_EQ(block_size(block), bytes);
}

TEST_P(Lanes, ATrimOrTheWorkspacesEndReleasesWhatIsHeldBack) {
  free_while_in_use(ws, bytes);
  ws.trim();
  EXPECT_EQ(ws.stats().resident_bytes, 0);

  std::optional<Workspace> brief(std::in_place, "brief", on_gpu());
  void* const survivor = standard.allocate(*brief, bytes);
  free_while_in_use(*brief, bytes);
  brief.reset();
  record_stream(survivor, *side);
  deallocate(survivor);
  EXPECT_FALSE(owns(survivor));
}

TEST_P(Lanes, TheLimitAndThePeakCountAllStreamsAndNothingThatIsHeldBack) {
  Workspace capped("capped", on_gpu({.limit_bytes = 2 * bytes}));
  free_while_in_use(capped, bytes);
  const PagedBlock first(standard.allocate(capped, bytes));
  deallocate(side.allocate(capped, bytes));
  const PagedBlock second(standard.allocate(capped, bytes));
  EXPECT_ERROR(side.allocate(capped, 1), OutOfMemory, "limit", "of 2 live blocks");
  EXPECT_EQ(capped.stats().peak_live_bytes, 2 * bytes);
}

TEST_P(Lanes, ABlockThatAnotherStreamResizesWaitsForItsLanesOwnStream) {
  void* const block = standard.allocate(ws, bytes);
  standard.fill(block, bytes, 1);
  standard.finish();
  void* const earlier = standard.allocate(ws, 2 * bytes);
  standard.stall();
  standard.fill(earlier, 2 * bytes, 9);
  deallocate(earlier);
  void* const resized = side->with_scope([&] { return reallocate(block, 2 * bytes); });
  ASSERT_EQ(resized, earlier);
  finish_all();
  EXPECT_TRUE(side.reads(resized, bytes, 1));
  deallocate(resized);
}

TEST_P(Lanes, AreSharedOnlyBeyondAllOfPyTorchsStreams) {
  std::deque<TestStream> streams;
  std::set<void*> addresses;
  for (std::size_t count = 1; count <= 200; ++count) {
    void* const block = streams.emplace_back().allocate(ws, bytes);
    addresses.insert(block);
    deallocate(block);
    ASSERT_EQ(addresses.size(), std::min<std::size_t>(count, 159));
  }
}

TEST_P(Lanes, BlocksThatAreHeldBackDoNotEndAPlan) {
  SKIP_ON_HARDWARE();
  for (int i = 0; i < 40; ++i) {
    const Scope cycle = ws.enter();
    void* const hole = ws.allocate(200 * kMiB);
    const PagedBlock pin(ws.allocate(2 * kMiB));
    deallocate(hole);
    deallocate(ws.allocate(202 * kMiB));
    free_while_in_use(ws, bytes / 4);
    if (random() % 2 == 0) side.finish();
  }
  const PlanStats planning = ws.stats().planning;
  EXPECT_EQ(planning.plans, 1);
  EXPECT_GT(planning.hits, 90);
}

INSTANTIATE_TEST_SUITE_P(OfSize, Lanes, testing::Values(kKiB, 3 * kMiB));

}  // namespace
}  // namespace tenure::test
