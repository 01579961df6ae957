// Reading PyTorch's CUDA memory snapshots. Its own allocator wrote the fixtures, on the stand-in
// driver, in tests/python/scripts/cuda_snapshots.py; only the folders in their paths were changed.

#include <tenure/report/report.hpp>
#include <tenure/trace/trace_file.hpp>

#include "support/errors.hpp"
#include "support/pickles.hpp"
#include "support/scratch_folder.hpp"

#include <gtest/gtest.h>

#include <set>
#include <tuple>

namespace tenure {
namespace {

using testing::ElementsAre;
namespace pickled = test::pickled;

constexpr const char* kWholeSnapshot = TENURE_FIXTURES "/snapshot.pickle.gz";
constexpr const char* kLastEntries = TENURE_FIXTURES "/snapshot-of-last-entries.pickle";
constexpr const char* kWithoutHistory = TENURE_FIXTURES "/snapshot-without-history.pickle";

class Snapshots : public testing::Test {
 protected:
  using Pieces = std::vector<std::string>;

  Trace read_root(const std::string& root) {
    return read_trace(folder.write("in.pickle", pickled::file(root)));
  }

  Trace read(const Pieces& history, const Pieces& segments = {}, const Pieces& annotations = {}) {
    return read_root(
        pickled::dictionary({{"segments", pickled::list(segments)},
                             {"device_traces", pickled::list({pickled::list(history)})},
                             {"external_annotations", pickled::list(annotations)}}));
  }

  static std::string entry(const std::string& action, std::int64_t address, std::int64_t size,
                           const Pieces& frames = {}, std::int64_t time = 0) {
    return pickled::dictionary({{"action", pickled::text(action)},
                                {"addr", pickled::integer(address)},
                                {"size", pickled::integer(size)},
                                {"time_us", pickled::integer(time)},
                                {"frames", pickled::list(frames)}});
  }

  /// At address 0.
  static std::string segment(std::int64_t size, const Pieces& blocks = {}) {
    return pickled::dictionary({{"device", pickled::integer(0)},
                                {"address", pickled::integer(0)},
                                {"total_size", pickled::integer(size)},
                                {"blocks", pickled::list(blocks)}});
  }

  static std::string block(const std::string& state, std::int64_t size) {
    return pickled::dictionary({{"state", pickled::text(state)}, {"size", pickled::integer(size)}});
  }

  static std::string frame(const std::string& path, const std::string& function = "f") {
    return pickled::dictionary(
        {{"filename", pickled::text(path)}, {"name", pickled::text(function)}, {"line", "K\7"}});
  }

  std::string line_of(const Pieces& frames) {
    return read({entry("alloc", 0, 8, frames)}, {segment(8, {block("active_allocated", 8)})})
        .source_lines.at(0);
  }

  static std::size_t live_bytes(const Trace& trace, const std::string& line = "") {
    std::size_t bytes = 0;
    for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
      if (!trace.live_at_end[row] || (!line.empty() && trace.source_lines[row] != line)) continue;
      bytes += trace.blocks[row].size;
    }
    return bytes;
  }

  test::ScratchFolder folder;
};

// The numbers are those that torch.cuda.memory_stats() and mem_get_info() gave.
TEST_F(Snapshots, TheFiguresArePyTorchsOwnWithAllOfTheHistoryOrItsEnd) {
  for (const char* const path : {kWholeSnapshot, kLastEntries}) {
    const Trace trace = read_trace(path);
    EXPECT_EQ(trace.allocator, (AllocatorFigures{.reserved_bytes = 130'023'424,
                                                 .failures = 1,
                                                 .failed_bytes = std::size_t{1} << 40,
                                                 .failed_line = "cuda_snapshots.py:28",
                                                 .free_at_failure_bytes = 4'290'772'992,
                                                 .reserved_at_failure_bytes = 4'194'304,
                                                 .live_at_failure_bytes = 2'413'068}));
    EXPECT_THAT(report_json(trace), testing::HasSubstr(R"("floor_bytes":107270668,)"));
    EXPECT_EQ(live_bytes(trace), 2'413'068 - 300'001);
    EXPECT_EQ(live_bytes(trace, "cuda_snapshots.py:24"), 7 * 300'001);
  }
}

TEST_F(Snapshots, BlocksHaveLinesOperatorsPassesAndCycles) {
  const Trace trace = read_trace(kWholeSnapshot);
  std::set<std::tuple<std::string, std::string, std::string>> origins;
  for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
    origins.emplace(trace.source_lines[row], trace.labels[row], trace.array_types[row]);
  }
  EXPECT_TRUE(origins.contains({"cuda_snapshots.py:21", "aten::linear", "forward"}));
  EXPECT_TRUE(origins.contains({"cuda_snapshots.py:22", "AddmmBackward0", "backward"}));
  EXPECT_TRUE(origins.contains({"cuda_snapshots.py:23", "aten::clone", "optimizer"}));
  EXPECT_EQ(std::set(trace.cycles.begin(), trace.cycles.end()).size(), 9);
}

TEST_F(Snapshots, WithoutAHistoryTheLiveBlocksRemain) {
  const Trace trace = detail::read_trace_file(kWithoutHistory, "cuda:1").trace;
  EXPECT_EQ(trace.allocator, (AllocatorFigures{.reserved_bytes = 4'194'304, .lacks_history = 1}));
  EXPECT_EQ(live_bytes(trace), 2'413'068 - 300'001);
}

TEST_F(Snapshots, ADeviceThatRanOutComesBeforeABusierOne) {
  EXPECT_THAT(detail::read_trace_file(kWithoutHistory, "").devices,
              ElementsAre("cuda:0", "cuda:1"));
  EXPECT_THAT(detail::read_trace_file(kLastEntries, "").devices, ElementsAre("cuda:1", "cuda:0"));
  EXPECT_THAT(detail::read_trace_file(kLastEntries, "cuda:0").trace.allocator,
              AllocatorFigures{.reserved_bytes = 64 << 20});
  EXPECT_ERROR(detail::read_trace_file(kLastEntries, "cpu"), std::invalid_argument,
               "choose cuda:1 or cuda:0");
}

TEST_F(Snapshots, ASavedTraceKeepsTheAllocatorsFigures) {
  const Trace trace = read_trace(kWholeSnapshot);
  write_trace(trace, folder.path("out.csv"));
  EXPECT_EQ(read_trace(folder.path("out.csv")), trace);
  EXPECT_EQ(read_trace(TENURE_FIXTURES "/snapshot.csv").allocator, trace.allocator);
  EXPECT_ERROR(read_trace(folder.write("two.csv",
                                       "id,lower,upper,size,allocator_reserved_bytes\n"
                                       "a,0,1,8,16\nb,0,1,8,32\n")),
               std::invalid_argument, "line 3", "an earlier row has 16");
}

TEST_F(Snapshots, ABlockLivesUntilAnotherStreamHasDoneWithIt) {
  const Trace trace =
      read({entry("alloc", 0, 8), entry("free_requested", 0, 8), entry("alloc", 8, 4),
            entry("snapshot", 0, 0), entry("free_completed", 0, 8), entry("free_completed", 64, 2),
            entry("free_requested", 8, 4)},
           {segment(128, {block("inactive", 8), block("active_pending_free", 4),
                          block("active_allocated", 16)})});
  EXPECT_THAT(trace.blocks,
              ElementsAre(Block{1, 3, 8}, Block{2, 3, 4}, Block{0, 3, 2}, Block{0, 3, 16}));
  EXPECT_THAT(trace.live_at_end, ElementsAre(false, true, false, true));
  EXPECT_THAT(trace.labels,
              ElementsAre("", "", "code before the history", "code before the history"));
}

TEST_F(Snapshots, ExpandableSegmentsCountAsReservedWhileTheyAreMapped) {
  const Trace trace = read(
      {entry("segment_map", 0, 40), entry("segment_unmap", 20, 30), entry("segment_map", 20, 10)},
      {segment(120)});
  EXPECT_EQ(trace.allocator.reserved_bytes, 140);
}

TEST_F(Snapshots, TheLineIsTheInnermostOfTheUsersOwnCode) {
  const std::string native = frame("??", "at::native::empty_cuda");
  const std::string torch = frame("/env/lib/python3.12/site-packages/torch/functional.py");
  const std::string package = frame("/usr/lib/python3/dist-packages/models/llama.py");
  const std::string standard = frame("/usr/lib/python3.12/contextlib.py");
  EXPECT_EQ(line_of({native, torch, package, standard, frame("<eval_with_key>.3"),
                     frame("/app/model.py"), frame("/app/train.py")}),
            "model.py:7");
  EXPECT_EQ(line_of({torch, package, frame("/env/bin/serve", "<module>")}), "llama.py:7");
  EXPECT_EQ(line_of({frame(R"(C:\Python\Lib\site-packages\torch\x.py)"), frame(R"(C:\me\a.py)")}),
            "a.py:7");
  EXPECT_EQ(line_of({torch, frame("./train", "<module>")}), "train:7");
  EXPECT_EQ(line_of({frame("<stdin>")}), "<stdin>:7");
  EXPECT_EQ(line_of({frame("=a\x1b\r\n.py")}), "=a   .py:7");
  EXPECT_EQ(line_of({native, torch, standard}), "");
}

TEST_F(Snapshots, WithPythonsFramesAloneTheBackwardPassStillHasItsLine) {
  const std::string backward = frame("/site-packages/torch/autograd/__init__.py", "backward");
  const Trace trace = read({entry("alloc", 0, 8, {backward, frame("a.py")}), entry("alloc", 8, 8),
                            entry("alloc", 16, 8, {frame("b.py")}), entry("alloc", 24, 8),
                            entry("free_completed", 0, 8)});
  EXPECT_THAT(trace.source_lines, ElementsAre("a.py:7", "a.py:7", "b.py:7", ""));
  EXPECT_THAT(trace.array_types, ElementsAre("backward", "backward", "", ""));
}

TEST_F(Snapshots, TheProfilersStepsComeBeforeTheFirstOptimizers) {
  const auto mark = [](const char* name, const char* stage, int time) {
    return pickled::dictionary({{"name", pickled::text(name)},
                                {"stage", pickled::text(stage)},
                                {"time_us", pickled::integer(time)}});
  };
  const Pieces history = {entry("alloc", 0, 8, {}, 10), entry("alloc", 8, 8, {}, 20),
                          entry("alloc", 16, 8, {}, 30), entry("free_completed", 0, 8, {}, 40)};
  Pieces marks = {mark("Optimizer.step#SGD.step", "END", 5),
                  mark("Optimizer.step#SGD.step", "END", 15),
                  mark("Optimizer.step#Adam.step", "END", 25)};
  EXPECT_THAT(read(history).cycles, ElementsAre());
  EXPECT_THAT(read(history, {}, marks).cycles, ElementsAre(0, 1, 1));
  marks.push_back(mark("ProfilerStep#3", "START", 25));
  EXPECT_THAT(read(history, {}, marks).cycles, ElementsAre(0, 0, 1));
}

TEST_F(Snapshots, ABareListOfSegmentsWithFramesInTheirOldPlaceIsRead) {
  const std::string past = pickled::dictionary({{"frames", pickled::list({frame("a.py")})}});
  const Trace trace = read_root(
      pickled::list({segment(64, {pickled::dictionary({{"state", pickled::text("active_allocated")},
                                                       {"size", pickled::integer(32)},
                                                       {"history", pickled::list({past})}})})}));
  EXPECT_THAT(trace.blocks, ElementsAre(Block{0, 1, 32}));
  EXPECT_THAT(trace.source_lines, ElementsAre("a.py:7"));
}

TEST_F(Snapshots, AFileThatIsCutAnywhereIsTruncated) {
  std::filesystem::copy(kWithoutHistory, folder.path("sample"));
  const std::string whole = folder.read("sample");
  for (std::size_t size = 2; size < whole.size(); size += 5) {
    EXPECT_ERROR(read_trace(folder.write("cut", whole.substr(0, size))), std::invalid_argument,
                 "the pickle is truncated");
  }
}

TEST_F(Snapshots, EachKindOfBadFileHasItsMessage) {
  using Error = std::invalid_argument;
  EXPECT_ERROR(read_root(pickled::list({"K\1"})), Error, "in.pickle: ", "no memory snapshot");
  EXPECT_ERROR(read({}), Error, "no memory of a GPU", "_record_memory_history");
  EXPECT_ERROR(read({"N"}), Error, "the 'action' of an entry");
  EXPECT_ERROR(read({entry("alloc", 0, -8)}), Error, "the 'size' of an entry", "out of range");
  EXPECT_ERROR(read({entry("oom", 0, 8)}), Error, "the 'device_free' of an entry");
  EXPECT_ERROR(read({}, {segment(8, {"}"})}), Error, "the 'size' of a block");
  EXPECT_ERROR(read({entry("alloc", 0, 8), entry("alloc", 8, 8)}), Error, "skip_actions");
  Pieces repeated(100, "h\1");
  repeated.front() = entry("alloc", 0, 8) + "q\1";
  EXPECT_ERROR(read(repeated), Error, "repeats its records");
}

}  // namespace
}  // namespace tenure
