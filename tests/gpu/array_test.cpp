#include <tenure/workspace/framework.hpp>

#include <thread>

#include "gpu/support.hpp"

namespace tenure::test {
namespace {

using testing::ElementsAre;

std::vector<double> values_on_host(const Array& array) { return values(array.to(Context())); }

TEST(GpuArray, TravelsBetweenAllContexts) {
  Array array = counting({2, 3}, 'f');
  for (const Context context : {Context("gpu"), Context("gpu", gpu_count() - 1),
                                Context("cpu_pinned"), Context("gpu"), Context("cpu_shared")}) {
    array = array.to(context);
    EXPECT_EQ(array.context(), context);
    EXPECT_EQ(array.to(context).data(), array.data());
  }
  EXPECT_THAT(values(array), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST(GpuArray, GoesToTheCurrentWorkspaceOnlyIfThatIsOnItsContext) {
  Workspace ws("gpu", on_gpu());
  const Array on_host = counting({4});
  const Scope cycle = ws.enter();
  const Array uploaded = on_host.to(Context("gpu"));
  EXPECT_EQ(uploaded.workspace(), &ws);
  EXPECT_FALSE(uploaded.to(Context()).is_attached());
  EXPECT_EQ(on_host.dup().context(), Context("gpu"));
  EXPECT_THAT(values_on_host(uploaded.detach()), ElementsAre(1, 2, 3, 4));
}

TEST(GpuArray, ViewsAreCopiedAndCastLikeAnyOthers) {
  const Array matrix = counting({3, 4}).to(Context("gpu"));
  const Array corner = matrix.transpose().slice(0, 1, 4, 2).slice(1, 1, 3);
  EXPECT_THAT(values_on_host(corner.dup()), ElementsAre(6, 10, 8, 12));
  EXPECT_THAT(values_on_host(corner.dup('f').cast(DataType::Int8)), ElementsAre(6, 10, 8, 12));
  EXPECT_EQ(matrix.slice(0, 0, 0).to(Context()).size(), 0);
  EXPECT_ERROR(matrix.at<double>({0, 0}), std::invalid_argument, "is on a GPU");
}

TEST(GpuArray, IsZeroedOnItsStreamAfterWhatWasThere) {
  Workspace ws("gpu", on_gpu());
  const TestStream stream;
  const Scope cycle = ws.enter();
  void* const dirty = stream.allocate(ws, kMiB);
  stream.stall();
  stream.fill(dirty, kMiB, 9);
  deallocate(dirty);
  const Array zeros = stream->with_scope([] { return Array::zeros({1 << 20}, DataType::UInt8); });
  ASSERT_EQ(zeros.data(), dirty);
  EXPECT_TRUE(stream.reads(dirty, kMiB, 0));
}

TEST(GpuArray, AQueuedCopyKeepsItsSourceFromBeingOverwritten) {
  Workspace ws("gpu", on_gpu());
  const TestStream stream;
  const Array on_host = counting({2});
  const Scope cycle = ws.enter();
  Array source = on_host.dup();
  deallocate(stream.allocate(ws, 1));
  stream.stall();
  const Array copy = stream->with_scope([&] { return source.dup(); });
  source = {};
  source = Array::zeros({2}, DataType::Float64);
  EXPECT_THAT(values_on_host(source), ElementsAre(0, 0));
  stream.finish();
  EXPECT_THAT(values_on_host(copy), ElementsAre(1, 2));
}

TEST(GpuArray, AStreamThatItIsSharedWithSeesItsWritesAndDelaysItsReuse) {
  Workspace ws("gpu", on_gpu());
  const TestStream producer(/*is_default=*/true);
  const TestStream consumer;
  const Scope cycle = ws.enter();
  const Array result = consumer->with_scope([] { return Array::empty({64}, DataType::UInt8); });
  Array array = Array::empty({64}, DataType::UInt8);
  producer.stall();
  producer.fill(array.data(), 64, 1);
  array.share_with(*consumer);
  consumer.copy(result.data(), array.data(), 32);
  EXPECT_TRUE(consumer.reads(result.data(), 32, 1));

  consumer.stall();
  consumer.copy(result.data(), array.data(), 64);
  array = {};
  array = Array::zeros({64}, DataType::UInt8);
  producer.finish();
  EXPECT_TRUE(consumer.reads(result.data(), 64, 1));
}

TEST(GpuArray, AStreamThatItIsSharedWithMayGoFirst) {
  Workspace ws("gpu", on_gpu());
  const Scope cycle = ws.enter();
  Array array = Array::empty({64}, DataType::UInt8);
  {
    const TestStream consumer;
    array.share_with(*consumer);
    consumer.stall();
    consumer.fill(array.data(), 64, 1);
  }
  array = {};
  array = Array::zeros({64}, DataType::UInt8);
  const TestStream standard(/*is_default=*/true);
  standard.finish();
  finish_all();
  EXPECT_TRUE(standard.reads(array.data(), 64, 0));
  EXPECT_EQ(detail::driver_usage(ws).device_waits, 1);
}

TEST(GpuShape, KeepsOneCopyOfItsWordsOnEachDevice) {
  ShapeInfoProvider shapes;
  const ShapeInfo info = shapes.create_shape_information({5, 3}, 'c', DataType::Float64);
  const std::int64_t* const words = info.words_on(Context("gpu"));
  EXPECT_EQ(
      shapes.create_shape_information({5, 3}, 'c', DataType::Float64).words_on(Context("gpu")),
      words);
  EXPECT_EQ(info.words_on(Context()), info.words().data());
  shapes.purge_cache();

  std::array<std::int64_t, 8> seen{};
  const TestStream stream;
  stream.copy(seen.data(), words, sizeof seen);
  stream.finish();
  EXPECT_THAT(seen, ElementsAre(2, 5, 3, 3, 1, 16384, 1, 99));
}

TEST(GpuShape, ItsCopyGoesWithTheLastHandle) {
  SKIP_ON_HARDWARE();
  const std::size_t before = free_on_gpu();
  std::jthread([] {  // whose own list of recent shapes ends with it
    (void)ShapeInfoProvider()
        .create_shape_information({7}, DataType::Int8)
        .words_on(Context("gpu"));
  })
      .join();
  EXPECT_EQ(free_on_gpu(), before);
}

}  // namespace
}  // namespace tenure::test
