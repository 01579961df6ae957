#include <random>
#include <thread>

#include "gpu/support.hpp"

namespace tenure::test {
namespace {

/// By the size of the blocks, because small ones take another way.
class Streams : public testing::TestWithParam<std::size_t> {
 protected:
  /// Frees a block that `late` is still to write, and has `next` take its place and write at once.
  void expect_no_overtaking(void* block, const TestStream& late, const TestStream& next) {
    late.stall();
    late.fill(block, bytes, 1);
    deallocate(block);
    void* const reused = next.allocate(ws, bytes);
    ASSERT_EQ(reused, block);
    next.fill(reused, bytes, 2);
    next.finish();
    finish_all();
    EXPECT_TRUE(next.reads(reused, bytes, 2));
    deallocate(reused);
  }

  std::size_t bytes = GetParam();
  Workspace ws{"gpu", on_gpu()};
  TestStream standard{/*is_default=*/true};
  TestStream one;
  TestStream other;
};

TEST_P(Streams, AnotherStreamWaitsForTheLastUser) {
  expect_no_overtaking(standard.allocate(ws, bytes), standard, one);
  expect_no_overtaking(one.allocate(ws, bytes), one, other);
  expect_no_overtaking(one.allocate(ws, bytes), one, standard);
  expect_no_overtaking(standard.allocate(ws, bytes), standard, one);
}

TEST_P(Streams, EvenItsOwnStreamWaitsForARecordedOne) {
  for (const TestStream* const home : {&standard, &standard, &other}) {
    auto* const block = static_cast<std::byte*>(home->allocate(ws, bytes));
    record_stream(block + bytes / 2, *one);
    expect_no_overtaking(block, one, *home);
  }
}

TEST_P(Streams, RecordingAStreamDoesNotForgetTheFirst) {
  deallocate(one.allocate(ws, bytes));
  void* const block = standard.allocate(ws, bytes);
  record_stream(block, *one);
  expect_no_overtaking(block, standard, one);
}

TEST_P(Streams, EachPartOfAFreedBlockIsOrdered) {
  void* const whole = one.allocate(ws, 2 * bytes);
  one.stall();
  one.fill(whole, 2 * bytes, 1);
  deallocate(whole);
  const PagedBlock front(one.allocate(ws, bytes));
  void* const back = other.allocate(ws, bytes);
  other.fill(back, bytes, 2);
  other.finish();
  finish_all();
  EXPECT_TRUE(other.reads(back, bytes, 2));
  deallocate(back);
}

TEST_P(Streams, TheSameStreamReusesAtOnceAndMakesNoNewEvent) {
  SKIP_ON_HARDWARE();
  const auto costly_calls = [] {
    return cuda::stand_in_calls("cuStreamWaitEvent") + cuda::stand_in_calls("cuCtxSynchronize") +
           cuda::stand_in_calls("cuEventCreate");
  };
  deallocate(one.allocate(ws, bytes));
  const std::size_t before = costly_calls();
  for (int i = 0; i < 10; ++i) deallocate(one.allocate(ws, bytes));
  EXPECT_EQ(costly_calls(), before);
}

TEST_P(Streams, AnEventThatFailsCostsAWaitAndNoData) {
  SKIP_ON_HARDWARE();
  void* const block = one.allocate(ws, bytes);
  static bool has_failed;
  has_failed = false;
  cuda::stand_in_fail_if([](const char* call) {
    return call == std::string("cuEventRecord") && !std::exchange(has_failed, true) ? 999 : 0;
  });
  expect_no_overtaking(block, one, other);
  EXPECT_TRUE(has_failed);
  cuda::stand_in_fail_if(nullptr);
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
    block.stream->copy(results.data<std::uint8_t>() + block.number * kChecked,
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
