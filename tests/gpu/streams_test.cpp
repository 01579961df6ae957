#include <random>
#include <thread>

#include "device/stream_order.hpp"
#include "gpu/support.hpp"

namespace tenure::test {
namespace {

/// Gives the same addresses to one stream after the other.
class StreamOrder : public testing::Test {
 protected:
  static constexpr std::size_t kBytes = kMiB;

  void begin_on(const TestStream& stream, std::size_t offset = 0, std::size_t bytes = kBytes) {
    stream->with_scope([&] { order.begin_use(block + offset, bytes); });
  }

  /// Frees the block, which `late` is still to write, and has `next` take it and write at once.
  void expect_no_overtaking(const TestStream& late, const TestStream& next) {
    late.stall();
    late.fill(block, kBytes, 1);
    order.end_use(block, kBytes);
    begin_on(next);
    next.fill(block, kBytes, 2);
    next.finish();
    finish_all();
    EXPECT_TRUE(next.reads(block, kBytes, 2));
    order.end_use(block, kBytes);
  }

  Array memory = Array::empty({kBytes}, DataType::UInt8).to(Context("gpu"));
  std::uint8_t* block = memory.data<std::uint8_t>();
  detail::StreamOrder order{Context("gpu")};
  TestStream standard{/*is_default=*/true};
  TestStream one;
  TestStream other;
};

TEST_F(StreamOrder, AnotherStreamWaitsForTheLastUser) {
  for (const auto& [last, next] :
       {std::pair(&standard, &one), {&one, &other}, {&one, &standard}, {&standard, &one}}) {
    begin_on(*last);
    expect_no_overtaking(*last, *next);
  }
}

TEST_F(StreamOrder, EvenItsOwnStreamWaitsForARecordedOne) {
  for (const TestStream* const home : {&standard, &standard, &other}) {
    begin_on(*home);
    order.add_use(block + kBytes / 2, *one);
    expect_no_overtaking(one, *home);
  }
}

TEST_F(StreamOrder, RecordingAStreamDoesNotForgetTheFirst) {
  begin_on(standard);
  order.add_use(block, *one);
  expect_no_overtaking(standard, one);
}

TEST_F(StreamOrder, EachPartOfAFreedBlockIsOrdered) {
  begin_on(one);
  one.stall();
  one.fill(block, kBytes, 1);
  order.end_use(block, kBytes);
  begin_on(one, 0, kBytes / 2);
  begin_on(other, kBytes / 2, kBytes / 2);
  other.fill(block + kBytes / 2, kBytes / 2, 2);
  other.finish();
  finish_all();
  EXPECT_TRUE(other.reads(block + kBytes / 2, kBytes / 2, 2));
}

TEST_F(StreamOrder, AnEventThatFailsCostsAWaitAndNoData) {
  SKIP_ON_HARDWARE();
  begin_on(one);
  static bool has_failed;
  has_failed = false;
  cuda::stand_in_fail_if([](const char* call) {
    return call == std::string("cuEventRecord") && !std::exchange(has_failed, true) ? 999 : 0;
  });
  expect_no_overtaking(one, other);
  EXPECT_TRUE(has_failed);
  cuda::stand_in_fail_if(nullptr);
}

TEST_F(StreamOrder, AStreamOfAGreenContextIsOrderedLikeAnyOther) {
  SKIP_ON_HARDWARE();
  const TestStream green(Context("gpu").with_scope(cuda::stand_in_green_stream));
  begin_on(green);
  expect_no_overtaking(green, one);
  begin_on(one);
  expect_no_overtaking(one, green);
  Workspace ws("gpu", on_gpu());
  deallocate(green.allocate(ws, kMiB));
}

/// By the size of the blocks, because small ones take another way.
class Streams : public testing::TestWithParam<std::size_t> {
 protected:
  std::size_t bytes = GetParam();
  Workspace ws{"gpu", on_gpu()};
  TestStream one;
};

TEST_P(Streams, TheSameStreamReusesAtOnceAndMakesNoNewEvent) {
  SKIP_ON_HARDWARE();
  deallocate(one.allocate(ws, bytes));
  const CallCount costly{"cuStreamWaitEvent", "cuCtxSynchronize", "cuEventCreate"};
  for (int i = 0; i < 10; ++i) deallocate(one.allocate(ws, bytes));
  EXPECT_EQ(costly.since(), 0);
}

TEST_P(Streams, PinnedMemoryWaitsOnTheHostForARecordedCopy) {
  Workspace pinned("pinned", {.context = Context("cpu_pinned")});
  void* const target = one.allocate(ws, bytes);
  void* const staging = allocate_filled(pinned, bytes, 1);
  one.stall();
  one.copy(target, staging, bytes);
  record_stream(staging, *one);
  deallocate(staging);
  ASSERT_EQ(allocate_filled(pinned, bytes, 2), staging);
  EXPECT_TRUE(one.reads(target, bytes, 1));
  deallocate(staging);
  deallocate(target);
}

INSTANTIATE_TEST_SUITE_P(OfSize, Streams, testing::Values(kKiB, 3 * kMiB));

TEST(Stream, ScopesNestAndRestore) {
  const TestStream one;
  EXPECT_EQ(one->with_scope(Stream::current), *one);
  EXPECT_EQ(one->with_scope([] { return Stream().with_scope(Stream::current); }), Stream());
  EXPECT_EQ(Stream::current(), Stream());
  EXPECT_EQ(Stream(reinterpret_cast<CUstream_st*>(detail::pointer_to(1))), Stream());
  EXPECT_ERROR(Stream(reinterpret_cast<CUstream_st*>(detail::pointer_to(2))), std::invalid_argument,
               "per-thread");
}

TEST(Stream, OneThatIsBeingCapturedIsRefused) {
  Workspace ws("gpu", on_gpu());
  const TestStream stream;
  deallocate(stream.allocate(ws, kMiB));
  constexpr int kRelaxedCapture = 2;
  CUgraph_st* graph = nullptr;
  ASSERT_EQ(cuda::cuStreamBeginCapture_v2(stream->handle(), kRelaxedCapture), 0);
  EXPECT_ERROR(stream.allocate(ws, 64 * kMiB), ScopeError, "captured", "before the capture");
  ASSERT_EQ(cuda::cuStreamEndCapture(stream->handle(), &graph), 0);
  EXPECT_EQ(ws.stats().live_bytes, 0);
  deallocate(stream.allocate(ws, kMiB));
}

TEST(Stream, AnotherDevicesIsRefused) {
  if (gpu_count() < 2) GTEST_SKIP() << "it needs two GPUs";
  Workspace second("second", {.context = Context("gpu", 1)});
  EXPECT_ERROR(TestStream().allocate(second, 1), ScopeError, "does not belong to gpu(1)");
}

TEST(Stream, OneOfASeparateContextIsRefusedWithTheRemedy) {
  ASSERT_GE(gpu_count(), 1);
  Workspace ws("gpu", on_gpu());
  CUctx_st* separate = nullptr;
  CUstream_st* stream = nullptr;
  ASSERT_EQ(cuda::cuCtxCreate_v2(&separate, 0, 0), 0);
  ASSERT_EQ(cuda::cuStreamCreate(&stream, 0), 0);
  EXPECT_ERROR(Stream(stream).with_scope([&] { return ws.allocate(1); }), ScopeError, "cuCtxCreate",
               "primary context");
  cuda::cuCtxDestroy_v2(separate);
}

TEST(Stream, ABumpWorkspaceServesOnlyTheDefaultOne) {
  Workspace scratch("scratch", on_gpu({.placement = fixed(kMiB)}));
  const TestStream stream;
  const Scope cycle = scratch.enter();
  void* const block = scratch.allocate(100);
  EXPECT_ERROR(stream.allocate(scratch, 100), ScopeError, "default stream", "adaptive");
  EXPECT_ERROR(record_stream(block, *stream), ScopeError, "bump", "adaptive");
}

/// Each block is written and checked by queued work alone, so any reuse too early spoils a check.
void churn(Workspace& ws, unsigned seed) {
  constexpr std::size_t kChecks = 150;
  constexpr std::size_t kChecked = 256;
  const std::array<TestStream, 3> streams{TestStream(seed == 0), TestStream(), TestStream()};
  struct Held {
    std::byte* data;
    std::size_t bytes;
    const TestStream* stream;
    std::size_t number;
  };
  std::mt19937 random(seed);
  const Array results = Array::empty({kChecks, kChecked}, DataType::UInt8).to(Context("gpu"));
  const auto check_and_free = [&](const Held& block) {
    const TestStream& reader = streams.at(random() % streams.size());
    if (block.number % 3 == 0) {
      block.stream->finish();
      record_stream(block.data, *reader);
    }
    (block.number % 3 == 0 ? reader : *block.stream)
        .copy(results.data<std::uint8_t>() + block.number * kChecked,
              block.data + random() % (block.bytes - kChecked), kChecked);
    deallocate(block.data);
  };

  std::vector<Held> held;
  for (std::size_t number = 0; number < kChecks; ++number) {
    const TestStream& stream = streams.at(random() % streams.size());
    const std::size_t bytes = kKiB + random() % (random() % 2 == 0 ? 32 * kKiB : 3 * kMiB);
    held.push_back({static_cast<std::byte*>(stream.allocate(ws, bytes)), bytes, &stream, number});
    stream.fill(held.back().data, bytes, static_cast<unsigned char>(number));
    if (random() % 4 == 0) stream.finish();
    if (held.size() < 6) continue;
    std::swap(held[random() % held.size()], held.back());
    check_and_free(held.back());
    held.pop_back();
  }
  std::for_each(held.begin(), held.end(), check_and_free);
  finish_all();
  const Array seen = results.to(Context());
  for (std::size_t number = 0; number < kChecks; ++number) {
    ASSERT_TRUE(is_filled(seen.data<std::uint8_t>() + number * kChecked, kChecked,
                          static_cast<int>(number)))
        << "block " << number << " of seed " << seed;
  }
}

TEST(Stream, ThreadsOnManyNeverSeeEachOthersBytes) {
  Workspace ws("gpu", on_gpu());
  for (unsigned seed = 0; seed < 3; ++seed) churn(ws, seed);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (unsigned seed = 0; seed < 3; ++seed) threads.emplace_back(churn, std::ref(ws), seed);
}

}  // namespace
}  // namespace tenure::test
