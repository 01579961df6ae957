// What a workspace asks of the driver, and how seldom.

#include <tenure/workspace/framework.hpp>

#include <deque>
#include <random>

#include "gpu/support.hpp"

namespace tenure::test {
namespace {

class Chunks : public testing::Test {
 protected:
  void SetUp() override { SKIP_ON_HARDWARE(); }
  void TearDown() override {
    if (!IsSkipped()) cuda::stand_in_set_platform(cuda::Platform::Usual);
  }

  /// Best fit leaves a hole of 30 MiB beside each of 32 small blocks, and then needs 32 larger
  /// ones.
  static void run_sprawling_requests(Workspace& workspace) {
    std::deque<PagedBlock> holes;
    std::deque<PagedBlock> kept;
    for (int i = 0; i < 32; ++i) {
      holes.emplace_back(workspace.allocate(30 * kMiB));
      kept.emplace_back(workspace.allocate(2 * kMiB));
    }
    holes.clear();
    for (int i = 0; i < 32; ++i) kept.emplace_back(workspace.allocate(32 * kMiB));
  }

  static void run_sprawling_step(Workspace& workspace) {
    const Scope cycle = workspace.enter();
    run_sprawling_requests(workspace);
  }

  Workspace ws{"gpu", on_gpu()};
};

TEST_F(Chunks, GrowWithTheWorkspaceWhateverTheSizeOfItsBlocks) {
  for (const std::size_t bytes : {kMiB, 50 * kMiB, 3 * kGiB}) {
    const CallCount handles{"cuMemCreate"};
    std::deque<PagedBlock> blocks;
    while (blocks.size() * bytes < 3 * kGiB) blocks.emplace_back(ws.allocate(bytes));
    EXPECT_LE(handles.since(), 400) << bytes;  // of 1,536 frames
    EXPECT_EQ(detail::driver_usage(ws).chunks, handles.since());
    EXPECT_LE(ws.stats().resident_bytes, ws.stats().live_bytes + 16 * kMiB);
    blocks.clear();
    ws.trim();
    EXPECT_EQ(ws.stats().resident_bytes, 0);
  }
}

TEST_F(Chunks, ABumpBufferIsOne) {
  const CallCount handles{"cuMemCreate"};
  Workspace scratch("scratch", on_gpu({.placement = fixed(kGiB)}));
  run_cycle(scratch, kGiB / 2);
  EXPECT_EQ(handles.since(), 1);
}

TEST_F(Chunks, MovesShareAWaitAndEndWithThePlan) {
  std::size_t waits_in_all = 0;
  for (int step = 0; step < 12; ++step) {
    const CallCount waits{"cuCtxSynchronize"};
    const CallCount calls{""};
    run_sprawling_step(ws);
    EXPECT_LE(waits.since(), 2) << step;
    waits_in_all += waits.since();
    if (step >= 6) {
      EXPECT_EQ(calls.since(), 0) << step;
    }
  }
  EXPECT_GT(ws.stats().planning.hits, 0);
  EXPECT_GT(ws.stats().pages_moved, 50 * waits_in_all);
}

TEST_F(Chunks, StayInPlaceIfTheyAreKeptWarmForEver) {
  Workspace fixed_pages("gpu", on_gpu({.keep_warm = kForEver}));
  const CallCount remaps{"cuMemUnmap", "cuCtxSynchronize"};
  for (int step = 0; step < 6; ++step) run_sprawling_step(fixed_pages);
  EXPECT_EQ(remaps.since(), 0);
}

TEST_F(Chunks, AreMovedRatherThanMadeAgainOnAFullDevice) {
  const auto ballast_bytes = static_cast<std::int64_t>(free_on_gpu() - 1600 * kMiB);
  const Array ballast =
      Context("gpu").with_scope([&] { return Array::empty({ballast_bytes}, DataType::UInt8); });
  Workspace fixed_pages("gpu", on_gpu({.keep_warm = kForEver}));
  for (int step = 0; step < 8; ++step) run_sprawling_step(fixed_pages);
  EXPECT_EQ(detail::driver_usage(fixed_pages).retries, 1);
}

TEST_F(Chunks, ARefusedRequestLeavesNoneBehindAndAHopelessOneMakesNone) {
  Workspace other("other", on_gpu());
  const PagedBlock held(other.allocate(2 * kGiB));
  const std::size_t free_before = free_on_gpu();
  EXPECT_ERROR(ws.allocate(3 * kGiB), OutOfMemory, "no room for 3.0 GiB", "2.0 GiB free");
  EXPECT_EQ(free_on_gpu(), free_before);
  const CallCount handles{"cuMemCreate"};
  EXPECT_ERROR(other.allocate(3 * kGiB), OutOfMemory, "no room for 3.0 GiB");
  EXPECT_EQ(handles.since(), 0);
  deallocate(ws.allocate(free_before));
}

TEST_F(Chunks, AreNotHeldEachByOneSmallBlock) {
  const PagedBlock model(ws.allocate(kGiB));
  std::deque<PagedBlock> temporaries;
  std::deque<PagedBlock> kept;
  for (int i = 0; i < 160; ++i) {
    temporaries.emplace_back(ws.allocate(15 * kMiB));
    kept.emplace_back(ws.allocate(128 * kKiB));
  }
  temporaries.clear();
  ws.trim();
  EXPECT_LE(ws.stats().resident_bytes, kGiB + 160 * kMiB);  // they fill ten frames
}

TEST_F(Chunks, StopMovingInALoopThatNobodyMarks) {
  for (int step = 0; step < 100; ++step) run_sprawling_requests(ws);
  EXPECT_GT(ws.stats().pages_moved, 0);
  const CallCount calls{""};
  run_sprawling_requests(ws);
  EXPECT_EQ(calls.since(), 0);
}

TEST_F(Chunks, AreAskedForEvenIfTheDriverSaysThatNothingIsFree) {
  cuda::stand_in_set_platform(cuda::Platform::Integrated);
  ASSERT_EQ(free_on_gpu(), 0);
  const PagedBlock block(ws.allocate(64 * kMiB));
  EXPECT_EQ(ws.stats().resident_bytes, 64 * kMiB);
}

TEST_F(Chunks, SuitRdmaWhereThatWorks) {
  using cuda::MemoryKind;
  using cuda::Platform;
  for (const auto& [platform, kind] : {std::pair(Platform::Usual, MemoryKind::GpuForRdma),
                                       {Platform::Wsl2, MemoryKind::Gpu},
                                       {Platform::Integrated, MemoryKind::Gpu}}) {
    cuda::stand_in_set_platform(platform);
    Workspace workspace("gpu", on_gpu());
    const CallCount handles{"cuMemCreate"};
    void* const block = workspace.allocate(8 * kMiB);
    EXPECT_EQ(cuda::stand_in_memory_at(block), kind);
    EXPECT_EQ(handles.since(), platform == Platform::Wsl2 ? 5 : 4);
    deallocate(block);
  }
}

/// Blocks are marked and checked by queued work, and the stand-in aborts if that is ever unmapped.
TEST_F(Chunks, NeverMoveUnderALiveBlockOrQueuedWork) {
  const TestStream stream(/*is_default=*/true);
  std::mt19937 random(7);
  std::vector<std::pair<std::byte*, std::size_t>> live;
  const auto mark_of = [](std::size_t bytes) { return static_cast<unsigned char>(bytes % 251); };
  for (int i = 0; i < 1500; ++i) {
    const std::size_t bytes = 1 + random() % (kMiB << random() % 9);
    auto* const block = live.emplace_back(static_cast<std::byte*>(ws.allocate(bytes)), bytes).first;
    for (std::byte* const end : {block, block + bytes - 1}) stream.fill(end, 1, mark_of(bytes));
    if (i % 400 == 399) ws.trim();
    while (live.size() > (i < 1499 ? 20 + random() % 30 : 0)) {
      std::swap(live[random() % live.size()], live.back());
      const auto [data, size] = live.back();
      if (random() % 8 == 0) {
        ASSERT_TRUE(stream.reads(data + (random() % 2) * (size - 1), 1, mark_of(size))) << i;
      }
      deallocate(data);
      live.pop_back();
    }
  }
  EXPECT_GT(ws.stats().pages_moved, 1000);
  ws.trim();
  EXPECT_EQ(ws.stats().resident_bytes, 0);
}

}  // namespace
}  // namespace tenure::test
