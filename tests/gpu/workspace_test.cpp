#include <optional>
#include <system_error>
#include <thread>

#include "gpu/support.hpp"
#include "support/child.hpp"
#include "support/recorded_loop.hpp"

namespace tenure::test {
namespace {

CUctx_st* selected_context() {
  CUctx_st* context = nullptr;
  cuda::cuCtxGetCurrent(&context);
  return context;
}

TEST(Gpu, IsCountedAndDescribed) {
  ASSERT_GE(gpu_count(), 1);
  const GpuInfo info = gpu_info(0);
  EXPECT_FALSE(info.name.empty());
  EXPECT_LE(info.free_bytes, info.total_bytes);
  EXPECT_ERROR(gpu_info(gpu_count()), std::system_error, "has only", "tenure devices");
}

TEST(Gpu, AScopeSelectsItsPrimaryContextAndRestoresTheLast) {
  ASSERT_GE(gpu_count(), 1);
  CUctx_st* primary = nullptr;
  cuda::cuDevicePrimaryCtxRetain(&primary, 0);
  Context("gpu", 0).with_scope([&] {
    EXPECT_EQ(selected_context(), primary);
    const Context last("gpu", gpu_count() - 1);
    EXPECT_EQ(last.with_scope(selected_context) == primary, gpu_count() == 1);
    EXPECT_THROW(last.with_scope([] { return Context("none"); }), std::invalid_argument);
    EXPECT_EQ(selected_context(), primary);
  });
  EXPECT_EQ(selected_context(), nullptr);
}

TEST(GpuWorkspace, HoldsMemoryUntilTheCacheIsEmptied) {
  Workspace ws("gpu", on_gpu());
  Workspace scratch("scratch", on_gpu({.placement = fixed(64 * kMiB)}));
  Workspace in_ram;
  for (Workspace* const workspace : {&ws, &in_ram}) run_cycle(*workspace, 64 * kMiB);
  const std::size_t while_held = free_on_gpu();
  empty_cache(Context("gpu"));
  EXPECT_GE(free_on_gpu() - while_held, 128 * kMiB);
  EXPECT_EQ(ws.stats().resident_bytes + scratch.stats().resident_bytes, 0);
  EXPECT_EQ(in_ram.stats().resident_bytes, 64 * kMiB);
}

TEST(GpuWorkspace, KeepsThePagesOfARarePeak) {
  Workspace ws("gpu", on_gpu());
  for (int step = 0; step < 41; ++step) run_cycle(ws, step % 40 == 0 ? 64 * kMiB : kMiB);
  EXPECT_EQ(ws.stats().pages_committed, 32);
}

TEST(GpuWorkspace, AlignsAsTheDriverDoesInEveryPlacement) {
  const TestStream stream(/*is_default=*/true);
  for (const WorkspaceConfiguration& configuration :
       {on_gpu(), on_gpu(bump(fixed(kKiB))), on_gpu(bump(ring(kKiB))),
        on_gpu({.debug = DebugMode::SpillEverything})}) {
    Workspace ws("gpu", configuration);
    const Scope cycle = ws.enter();
    for (const std::int64_t bytes : {1, 100, 70'001, 3}) {
      const Array array = Array::zeros({bytes}, DataType::UInt8);
      EXPECT_EQ(address_of(array.data()) % 256, 0);
      EXPECT_TRUE(stream.reads(array.data(), array.size_bytes(), 0));
    }
  }
}

TEST(GpuWorkspace, NeverUnmapsUnderQueuedWork) {
  const TestStream stream(/*is_default=*/true);
  std::optional<Workspace> ws(std::in_place, "gpu", on_gpu());
  const Array witness = Array::empty({4}, DataType::UInt8).to(Context("gpu"));
  for (const int byte : {1, 2}) {
    void* const block = ws->allocate(8 * kMiB);
    stream.stall();
    stream.fill(block, 8 * kMiB, static_cast<unsigned char>(byte));
    stream.copy(witness.data(), block, 4);
    deallocate(block);
    byte == 1 ? ws->trim() : ws.reset();
    EXPECT_TRUE(stream.reads(witness.data(), 4, byte));
  }
}

/// Best fit spreads it over nearly twice its floor of 44 MiB.
void run_sprawling_requests(Workspace& ws) {
  void* const hole = ws.allocate(40 * kMiB);
  const PagedBlock pin(ws.allocate(2 * kMiB));
  deallocate(hole);
  deallocate(ws.allocate(42 * kMiB));
}

TEST(GpuWorkspace, PlansTheRequestsOfAThreadThatHasNotEntered) {
  Workspace ws("gpu", on_gpu());
  std::size_t moved = 0;
  for (int step = 0; step < 8; ++step) {
    moved = ws.stats().pages_moved;
    const Scope cycle = ws.enter();
    std::jthread(run_sprawling_requests, std::ref(ws)).join();  // as PyTorch's backward does
  }
  EXPECT_GT(moved, 0);
  EXPECT_EQ(ws.stats().pages_moved, moved);
  EXPECT_LE(ws.stats().resident_bytes, 48 * kMiB);
}

TEST(GpuWorkspace, AWarmLoopOnTheDefaultStreamNeverCallsTheDriver) {
  SKIP_ON_HARDWARE();
  Workspace ws("gpu", on_gpu());
  const TestStream side;
  deallocate(side.allocate(ws, kMiB));
  std::size_t calls = 0;
  for (int step = 0; step < 12; ++step) {
    if (step == 8) calls = cuda::stand_in_calls("");
    const Scope cycle = ws.enter();
    run_sprawling_requests(ws);
    deallocate(ws.allocate(100));
  }
  EXPECT_EQ(cuda::stand_in_calls(""), calls);
}

TEST(GpuWorkspace, ServesRecordedLoopsAtTheirFloorWithoutNewMemory) {
  for (const auto& [name, percent] : {std::pair("gpt-train", 102), {"bert-finetune-varlen", 110}}) {
    const RecordedLoop run(name, on_gpu());
    EXPECT_EQ(run.end.pages_released, 0) << name;
    EXPECT_LE(run.peak, run.script.floor * percent / 100 + 8 * kMiB) << name;
    EXPECT_LE(run.end.pages_committed - run.half_way.pages_committed, run.script.cycles / 2)
        << name;
  }
}

TEST(GpuWorkspace, TakesAnothersIdleMemoryBeforeItRunsOut) {
  const auto ballast_bytes = static_cast<std::int64_t>(free_on_gpu() - 600 * kMiB);
  const Array ballast =
      Context("gpu").with_scope([&] { return Array::empty({ballast_bytes}, DataType::UInt8); });
  const std::size_t most = 400 * kMiB;
  Workspace idle("idle", on_gpu());
  Workspace ws("gpu", on_gpu());
  run_cycle(idle, most);
  const PagedBlock held(ws.allocate(most));
  EXPECT_ERROR(ws.allocate(most), OutOfMemory, "no room", "gpu(0)", "free of");
  EXPECT_ERROR(ws.allocate(1024 * kGiB), OutOfMemory, "no room for 1.0 TiB");
  EXPECT_EQ(ws.stats().live_bytes, most);
  deallocate(ws.allocate(most / 4));
}

TEST(GpuWorkspace, AForkedChildCanOnlyFreeItsBlocks) {
  const TestStream stream;
  std::optional<Workspace> ws(std::in_place, "gpu", on_gpu());
  Workspace pinned("pinned", {.context = Context("cpu_pinned")});
  run_cycle(pinned, kMiB);
  Array on_heap = Array::zeros({8}, DataType::UInt8).to(Context("gpu"));
  void* const block = stream.allocate(*ws, kMiB);
  stream.fill(block, kMiB, 4);
  in_child([&] {
    EXPECT_EQ(gpu_count(), 0);
    EXPECT_ERROR(ws->allocate(1), std::system_error, "fork");
    deallocate(block);
    on_heap = {};
    ws.reset();
    deallocate(allocate_filled(pinned, kMiB, 1));
  });
  EXPECT_TRUE(stream.reads(block, kMiB, 4));
  deallocate(block);
}

TEST(GpuWorkspace, AForkLeavesItsPagesAlone) {
  SKIP_ON_HARDWARE();
  Workspace ws("gpu", on_gpu());
  Workspace pinned("pinned", {.context = Context("cpu_pinned")});
  for (Workspace* const workspace : {&ws, &pinned}) run_cycle(*workspace, 64 * kMiB);
  const CallCount calls{""};
  in_child([] {});
  EXPECT_EQ(calls.since(), 0);
  EXPECT_EQ(ws.stats().resident_bytes + pinned.stats().resident_bytes, 128 * kMiB);
}

TEST(GpuWorkspace, ContainersAreRefused) {
  Workspace ws("gpu", on_gpu());
  EXPECT_ERROR(MemoryResource(ws), std::invalid_argument, "on a GPU");
}

}  // namespace
}  // namespace tenure::test
