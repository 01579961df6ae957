// The cost of single operations, each beside what a program would otherwise use.

#include <tenure/tenure.hpp>

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <memory_resource>
#include <numeric>
#include <random>
#include <vector>

namespace {

using benchmark::DoNotOptimize;
using benchmark::State;

struct Adaptive {
  void* allocate(std::size_t bytes) { return workspace.allocate(bytes); }
  static void free(void* block) { tenure::deallocate(block); }
  [[nodiscard]] tenure::Scope enter() { return workspace.enter(); }

  tenure::Workspace workspace;
};

struct Recording : Adaptive {
  Recording() : Adaptive{tenure::Workspace("recording", {.record = true})} {}
};

struct Limited : Adaptive {
  Limited() : Adaptive{tenure::Workspace("limited", {.limit_bytes = std::size_t{1} << 30})} {}
};

struct GlibcAligned {
  static void* allocate(std::size_t bytes) {
    void* block = nullptr;
    return posix_memalign(&block, 64, bytes) == 0 ? block : nullptr;
  }
  static void free(void* block) { std::free(block); }
  static tenure::Scope enter() { return {}; }
};

std::vector<std::size_t> small_sizes(std::size_t count) {
  std::mt19937 random(1);
  std::vector<std::size_t> sizes(count);
  for (std::size_t& size : sizes) size = 1 + random() % 1024;
  return sizes;
}

// One allocation, in cycles of kCycleBlocks that end by freeing everything.

constexpr std::size_t kCycleBlocks = 4096;
constexpr std::size_t kArenaBytes = kCycleBlocks * 1024;

void allocate_bump(State& state) {
  tenure::Workspace workspace("bump",
                              {.placement = tenure::BumpOptions{.initial_bytes = kArenaBytes}});
  const auto sizes = small_sizes(kCycleBlocks);
  while (state.KeepRunningBatch(kCycleBlocks)) {
    const auto cycle = workspace.enter();
    for (const std::size_t size : sizes) DoNotOptimize(workspace.allocate(size));
  }
}
BENCHMARK(allocate_bump);

void allocate_monotonic(State& state) {
  std::vector<std::byte> buffer(kArenaBytes);
  const auto sizes = small_sizes(kCycleBlocks);
  while (state.KeepRunningBatch(kCycleBlocks)) {
    std::pmr::monotonic_buffer_resource resource(buffer.data(), buffer.size());
    for (const std::size_t size : sizes) DoNotOptimize(resource.allocate(size, 64));
  }
}
BENCHMARK(allocate_monotonic);

void allocate_malloc(State& state) {
  const auto sizes = small_sizes(kCycleBlocks);
  std::vector<void*> blocks(kCycleBlocks);
  while (state.KeepRunningBatch(kCycleBlocks)) {
    for (std::size_t i = 0; i < kCycleBlocks; ++i) DoNotOptimize(blocks[i] = std::malloc(sizes[i]));
    for (void* const block : blocks) std::free(block);
  }
}
BENCHMARK(allocate_malloc);

/// One allocate and free, beside range(0) live blocks with as many holes between them.
template <class Allocator>
void pair(State& state) {
  Allocator allocator;
  const auto cycle = allocator.enter();
  std::vector<void*> kept;
  for (const std::size_t size : small_sizes(2 * state.range(0))) {
    kept.push_back(allocator.allocate(size));
  }
  for (std::size_t i = 0; i < kept.size(); i += 2) allocator.free(kept[i]);

  const auto sizes = small_sizes(kCycleBlocks);
  while (state.KeepRunningBatch(kCycleBlocks)) {
    for (const std::size_t size : sizes) {
      void* const block = allocator.allocate(size);
      DoNotOptimize(block);
      allocator.free(block);
    }
  }
  for (std::size_t i = 1; i < kept.size(); i += 2) allocator.free(kept[i]);
}
BENCHMARK(pair<Adaptive>)->Arg(0)->Arg(100)->Arg(10'000)->Arg(1'000'000);
BENCHMARK(pair<Recording>)->Arg(100);
BENCHMARK(pair<GlibcAligned>)->Arg(0)->Arg(100)->Arg(10'000)->Arg(1'000'000);

/// The same pair, of range(0) bytes, from several threads that share one allocator.
template <class Allocator>
void shared_pair(State& state) {
  static Allocator allocator;
  const auto cycle = allocator.enter();
  const auto bytes = static_cast<std::size_t>(state.range(0));
  while (state.KeepRunning()) {
    void* const block = allocator.allocate(bytes);
    DoNotOptimize(block);
    allocator.free(block);
  }
}

void small_and_large_on_threads(benchmark::internal::Benchmark* runs) {
  runs->Arg(256)->Arg(256 << 10)->Arg(4 << 20)->Threads(1)->Threads(2)->Threads(16)->UseRealTime();
}
BENCHMARK(shared_pair<Adaptive>)->Apply(small_and_large_on_threads);
BENCHMARK(shared_pair<Limited>)->Apply(small_and_large_on_threads);
BENCHMARK(shared_pair<GlibcAligned>)->Apply(small_and_large_on_threads);

/// The time per block of a cycle that allocates range(0) blocks and frees them in random order.
template <class Allocator>
void cycle_per_block(State& state) {
  Allocator allocator;
  const auto sizes = small_sizes(state.range(0));
  std::vector<std::size_t> free_order(sizes.size());
  std::iota(free_order.begin(), free_order.end(), 0);
  std::shuffle(free_order.begin(), free_order.end(), std::mt19937(2));

  std::vector<void*> blocks(sizes.size());
  while (state.KeepRunningBatch(state.range(0))) {
    const auto cycle = allocator.enter();
    for (std::size_t i = 0; i < sizes.size(); ++i) blocks[i] = allocator.allocate(sizes[i]);
    for (const std::size_t i : free_order) allocator.free(blocks[i]);
  }
}
BENCHMARK(cycle_per_block<Adaptive>)->Arg(1'000)->Arg(10'000)->Arg(100'000);
BENCHMARK(cycle_per_block<GlibcAligned>)->Arg(1'000)->Arg(10'000)->Arg(100'000);

// Getting a shape's words, and letting go of them.

std::vector<std::vector<std::int64_t>> network_shapes() {
  std::vector<std::vector<std::int64_t>> shapes;
  for (std::int64_t width = 16; width <= 512; width *= 2) {
    shapes.push_back({64, width});
    shapes.push_back({64, 128, width});
    shapes.push_back({64, width, 28, 28});
  }
  return shapes;
}

template <class Get>
void get_shapes(State& state, Get get) {
  const auto shapes = network_shapes();
  while (state.KeepRunningBatch(static_cast<std::int64_t>(shapes.size()))) {
    for (const auto& shape : shapes) {
      const auto words = get(shape);
      DoNotOptimize(words);
    }
  }
}

void shape_cached(State& state) {
  tenure::ShapeInfoProvider provider;
  get_shapes(state, [&](const std::vector<std::int64_t>& shape) {
    return provider.create_shape_information(shape, 'c', tenure::DataType::Float32);
  });
}
BENCHMARK(shape_cached);

void write_words(const std::vector<std::int64_t>& shape, std::int64_t* words) {
  const std::size_t rank = shape.size();
  words[0] = static_cast<std::int64_t>(rank);
  std::int64_t stride = 1;
  for (std::size_t axis = rank; axis-- > 0; stride *= shape[axis]) {
    words[1 + axis] = shape[axis];
    words[1 + rank + axis] = stride;
  }
  words[2 * rank + 1] = 8192;
  words[2 * rank + 2] = 1;
  words[2 * rank + 3] = 'c';
}

/// With a count, as a ShapeInfo has, so that arrays and their views can share it.
void shape_on_heap_shared(State& state) {
  get_shapes(state, [](const std::vector<std::int64_t>& shape) {
    auto words = std::make_shared<std::int64_t[]>(2 * shape.size() + 4);
    write_words(shape, words.get());
    return words;
  });
}
BENCHMARK(shape_on_heap_shared);

void shape_on_heap_unshared(State& state) {
  get_shapes(state, [](const std::vector<std::int64_t>& shape) {
    std::vector<std::int64_t> words(2 * shape.size() + 4);
    write_words(shape, words.data());
    return words;
  });
}
BENCHMARK(shape_on_heap_unshared);

}  // namespace
