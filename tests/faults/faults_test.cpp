// Whichever call fails, the result is an error, no leak, and a workspace that still works.

#include <gtest/gtest-spi.h>

#include <forward_list>
#include <optional>

#include "faults/injector.hpp"
#include "gpu/support.hpp"
#include "support/child.hpp"
#include "support/scratch_folder.hpp"
#include "workspace/paging/support.hpp"

namespace tenure::test {
namespace {

template <class T>
void destroy_exposed(std::optional<T>& object) {
  const Exposure exposure(/*driver_may_fail=*/false);
  object.reset();
}

/// An array whose first and last bytes are checked when it goes. It is empty if a fault struck.
class Marked {
 public:
  Marked(std::size_t bytes, unsigned char mark) : mark_(mark) {
    survives([&] { array_ = Array::empty({static_cast<std::int64_t>(bytes)}, DataType::UInt8); });
    for_each_end([&](unsigned char* byte) {
      is_on_gpu() ? TestStream(true).fill(byte, 1, mark) : static_cast<void>(*byte = mark);
    });
  }
  Marked(const Marked&) = delete;
  Marked& operator=(const Marked&) = delete;
  ~Marked() {
    for_each_end([&](const unsigned char* byte) {
      EXPECT_TRUE(is_on_gpu() ? TestStream(true).reads(byte, 1, mark_) : *byte == mark_);
    });
    destroy_exposed(array_);
  }

 private:
  [[nodiscard]] bool is_on_gpu() const { return array_->context() == Context("gpu"); }

  template <class Visit>
  void for_each_end(Visit visit) const {
    if (!array_ || !array_->is_valid()) return;
    visit(array_->data<unsigned char>());
    visit(array_->data<unsigned char>() + array_->size() - 1);
  }

  std::optional<Array> array_;
  unsigned char mark_;
};

void expect_usable(Workspace& workspace) {
  EXPECT_EQ(workspace.stats().live_bytes, 0);
  run_cycle(workspace, 3 * kMiB);
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, 0);
}

/// A sprawling loop, which moves pages in its first two cycles and is planned in its third.
std::function<void()> loop_in(const WorkspaceConfiguration& configuration, int cycles = 2) {
  return [=] {
    std::optional<Workspace> workspace;
    if (!survives([&] { workspace.emplace("a workspace with a long name", configuration); }))
      return;
    if (cycles > 2) deallocate(allocate_touched(*workspace, 8 * kMiB));  // so that pages are moved
    for (int step = 0; step < cycles; ++step) {
      Scope cycle;
      if (!survives([&] { cycle = workspace->enter(); })) continue;
      {
        std::optional<Marked> hole(std::in_place, 10 * kMiB, 1);
        const Marked pin(2 * kMiB, 2);
        const Marked small(100, 3);
        hole.reset();
        const Marked large(12 * kMiB, 4);
      }
      const Exposure exposure(/*driver_may_fail=*/false);
      cycle.close();
    }
    EXPECT_TRUE(cycles < 4 || has_fault_struck() || workspace->stats().planning.hits > 0);
    if (configuration.record) survives([&] { (void)workspace->trace(); });
    survives([&] { workspace->trim(); });
    expect_usable(*workspace);

    Scope cycle = workspace->enter();
    const Marked survivor(kMiB, 5);
    cycle.close();
    destroy_exposed(workspace);
  };
}

TEST(Faults, TheSmallestLeakWouldBeFound) {
  SKIP_IF_SANITIZED();
  static std::forward_list<char> kept;
  EXPECT_FATAL_FAILURE(fail_each_call(
                           [] {
                             if (!survives([] { delete new char; })) kept.push_front(0);
                           },
                           {}),
                       "a leak");
}

TEST(Faults, InRam) {
  // The releaser's calls would be counted among the scenario's, at times that vary.
  fail_each_call(loop_in({.keep_warm = kForEver}, 4),
                 {"_Znwm", "mmap", "mprotect", "mremap", "madvise", "mincore"});
}

TEST(Faults, WhileABlockIsResized) {
  const auto scenario = [] {
    Workspace workspace("w", {.keep_warm = kForEver});
    std::size_t bytes = 100;
    void* block = allocate_filled(workspace, bytes, 7);
    std::vector<void*> neighbours;  // so that it cannot grow in place
    for (const std::size_t wanted : {4 * kMiB + 1, 9 * kMiB, kMiB}) {
      neighbours.push_back(workspace.allocate(4 * kMiB));
      if (survives([&] { block = reallocate(block, wanted); })) {
        EXPECT_TRUE(is_filled(block, std::min(bytes, wanted), 7));
        std::memset(block, 7, bytes = wanted);
      }
      EXPECT_TRUE(is_filled(block, bytes, 7));
      EXPECT_EQ(block_size(block), bytes);
    }
    std::for_each(neighbours.begin(), neighbours.end(), deallocate);
    deallocate(block);
    expect_usable(workspace);
  };
  fail_each_call(scenario, {"mprotect", "mremap"});
}

TEST(Faults, InFilesAndSharedMemory) {
  const ScratchFolder folder;
  fail_each_call(loop_in(mapped({})), {"mkostemp", "mmap", "posix_fallocate", "fallocate"});
  fail_each_call(loop_in(mapped(bump(fixed(16 * kMiB)), folder.path("kept"))), {"open", "flock"});
  fail_each_call(loop_in({.context = Context("cpu_shared")}, 1), {"memfd_create"});
}

TEST(Faults, InBumpWorkspaces) {
  fail_each_call(loop_in(bump()), {"posix_memalign", "mmap"});
  fail_each_call(loop_in(bump(ring(16 * kMiB))), {"posix_memalign", "mmap"});
}

TEST(Faults, WhileDebuggingOrRecording) {
  fail_each_call(loop_in({.debug = DebugMode::SpillEverything}, 1), {"posix_memalign"});
  fail_each_call(loop_in({.debug = DebugMode::Guard}, 1), {"mmap"}, Leaks::AreQuarantined);
  fail_each_call(loop_in({.record = true, .keep_warm = kForEver}, 1), {"_Znwm"});
}

TEST(Faults, OnAGpu) {
  fail_each_call(loop_in(on_gpu(), 1), {"cuMemAddressReserve", "cuMemCreate", "cuMemMap",
                                        "cuMemSetAccess", "cuCtxSynchronize"});
  fail_each_call(loop_in(on_gpu(bump())), {"cuMemAlloc_v2"});
  fail_each_call(loop_in({.context = Context("cpu_pinned")}, 1), {"cuDeviceGetAttribute"});
}

TEST(Faults, BetweenStreams) {
  const TestStream own;
  const TestStream late;
  const auto scenario = [&] {
    Workspace workspace("w", on_gpu());
    // Five blocks are more than can be held back, so the last takes the place of the first.
    for (int number = 1; number <= 6; ++number) {
      void* block = nullptr;
      if (!survives([&] { block = own.allocate(workspace, 14 * kMiB); })) continue;
      if (number == 6) {
        own.fill(block, kKiB, 2);
        own.finish();
        late.finish();  // had it not been waited for, its fill would land now
        EXPECT_TRUE(own.reads(block, kKiB, 2));
      } else if (survives([&] { record_stream(block, *late); })) {
        late.fill(block, kKiB, 1);
      }
      EXPECT_TRUE(survives([&] { deallocate(block); }));
    }
    expect_usable(workspace);
  };
  fail_each_call(scenario, {"cuEventCreate", "cuEventRecord", "cuEventQuery", "cuStreamWaitEvent"});
}

TEST(Faults, WhilePaging) {
  const auto scenario = [] {
    std::optional<Workspace> workspace;
    WorkspaceConfiguration configuration = budget(4 * kMiB);
    configuration.keep_warm = kForEver;
    if (!survives([&] { workspace.emplace("w", configuration); })) return;
    for (int step = 0; step < 2; ++step) {
      const Scope cycle = workspace->enter();
      std::array<std::optional<SavedArray>, 2> saved;
      for (std::size_t layer = 0; layer < saved.size(); ++layer) {
        survives([&] {
          const Array array = Array::empty({64 << 10}, DataType::UInt8);
          std::memset(array.data(), static_cast<int>(layer), array.size_bytes());
          saved[layer].emplace(array);
        });
      }
      { const Marked whole_budget(4 * kMiB, 9); }
      for (std::size_t layer = saved.size(); layer-- > 0;) {
        if (!saved[layer]) continue;
        Array array;
        if (!survives([&] { array = saved[layer]->fetch(); })) array = saved[layer]->fetch();
        EXPECT_TRUE(is_filled(array.data(), array.size_bytes(), static_cast<int>(layer)));
        destroy_exposed(saved[layer]);
      }
    }
    expect_usable(*workspace);
    destroy_exposed(workspace);
  };
  fail_each_call(scenario, {"mkostemp", "pthread_create", "pwrite"});
}

TEST(Faults, AStalledDiskHoldsUpOnlyTheRequestThatNeedsIt) {
  Workspace workspace("w", budget(16 * kMiB));
  const Stashed saved(workspace, 10 * kMiB, 1);
  std::jthread waiter;
  const Stall stall("pwrite");
  waiter = std::jthread([&] { deallocate(workspace.allocate(10 * kMiB)); });
  ASSERT_TRUE(eventually(Stall::holds_a_call));
  for (const std::size_t bytes : {64UL, kMiB}) run_cycle(workspace, bytes);
  EXPECT_EQ(workspace.stats().paging.written_bytes, 0);
}

TEST(Faults, InAManagerAndItsShapes) {
  const auto scenario = [] {
    std::optional<LayerWorkspaceMgr> manager;
    if (!survives([&] { manager = LayerWorkspaceMgr::for_inference(bump()); })) return;
    ShapeInfoProvider shapes;
    const auto step = [&] {
      const auto scopes = manager->enter(ArrayType::Activations, ArrayType::FfWorkingMem);
      const Array array = manager->create(ArrayType::Activations, DataType::Float32, {2, 3});
      (void)manager->cast_to(ArrayType::FfWorkingMem, DataType::Int8, array.transpose()).detach();
      (void)shapes.create_shape_information({4, 5}, DataType::Int8);
    };
    survives(step);
    step();
    EXPECT_EQ(manager->usage().live_bytes, 0);
    destroy_exposed(manager);
  };
  fail_each_call(scenario, {"_Znwm", "posix_memalign"});
}

TEST(Faults, WhileATraceIsReadPlannedAndWritten) {
  const ScratchFolder folder;
  const std::string before = "id,lower,upper,size\na,0,3,4\nb,1,9,2\n";
  const auto scenario = [&] {
    const std::filesystem::path path = folder.write("trace.csv", before);
    const bool is_written = survives([&] {
      Trace trace = read_trace(path);
      trace.blocks[0].size = plan_offsets(trace.blocks).height;
      write_trace(trace, path);
    });
    EXPECT_EQ(folder.read("trace.csv"),
              is_written ? "id,lower,upper,size\na,0,3,6\nb,1,9,2\n" : before);
    EXPECT_EQ(folder.file_count(), 1);
  };
  fail_each_call(scenario, {"fopen", "fread", "fwrite", "fsync", "rename"});
}

}  // namespace
}  // namespace tenure::test
