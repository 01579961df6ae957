#include "support/errors.hpp"
#include "support/scratch_folder.hpp"
#include "support/workspaces.hpp"

#include <thread>

namespace tenure {
namespace {

using test::kMiB;
using testing::ElementsAre;
using testing::HasSubstr;

WorkspaceConfiguration recording(WorkspaceConfiguration configuration = {}) {
  configuration.record = true;
  return configuration;
}

/// By the planner's own checker.
bool has_overlap(const Trace& trace) {
  std::vector<std::size_t> offsets;
  offsets.reserve(trace.blocks.size());
  for (const Block& block : trace.blocks) offsets.push_back(block.offset.value());
  return check_plan(trace.blocks, offsets).has_value();
}

static_assert(std::is_constructible_v<Label, const std::string&>);
static_assert(!std::is_constructible_v<Label, std::string>, "its text would be gone");

TEST(Recording, MustBeAskedFor) {
  EXPECT_ERROR(Workspace("quiet").trace(), ScopeError, "'quiet'", "`record`");
  EXPECT_EQ(Workspace("new", recording()).trace(), Trace());
}

TEST(Recording, HasEachBlocksLifetimeLabelAndCycleInEveryPlacement) {
  for (const WorkspaceConfiguration& configuration :
       {WorkspaceConfiguration{}, test::mapped({}), test::bump(), test::bump(test::fixed(kMiB)),
        test::bump(test::ring(kMiB)),
        WorkspaceConfiguration{.debug = DebugMode::SpillEverything}}) {
    Workspace workspace("loop", recording(configuration));
    for (int cycle = 0; cycle < 2; ++cycle) {
      const Scope scope = workspace.enter();
      const Label outer("outer");
      const Array small = [] {
        const Label inner("inner");
        return Array::empty({100}, DataType::Int8);
      }();
      workspace.deallocate(workspace.allocate(200'000));
    }
    const Trace trace = workspace.trace();
    ASSERT_THAT(trace.labels, ElementsAre("inner", "outer", "inner", "outer"));
    EXPECT_THAT(trace.cycles, ElementsAre(0, 0, 1, 1));
    EXPECT_EQ(trace.blocks[3].size, 200'000);
    EXPECT_GT(trace.blocks[0].upper, trace.blocks[1].lower);
    EXPECT_LE(std::max(trace.blocks[0].upper, trace.blocks[1].upper), trace.blocks[2].lower);
    ASSERT_EQ(trace.figures.size(), 2);
    EXPECT_EQ(trace.figures[1].peak_bytes, workspace.stats().last_cycle_bytes);
    EXPECT_GT(trace.figures[1].mapped_file_bytes, 0);
  }
}

TEST(Recording, OffsetsKeepTheirDistancesAndASpillHasNone) {
  Workspace workspace("bump", recording(test::bump(test::fixed(1024))));
  const Scope scope = workspace.enter();
  for (const std::size_t bytes : {100, 100, 5000}) (void)workspace.allocate(bytes);
  const Trace trace = workspace.trace();
  EXPECT_EQ(trace.blocks.at(0).offset, 0);
  EXPECT_EQ(trace.blocks.at(1).offset, 112);
  EXPECT_EQ(trace.blocks.at(2).offset, std::nullopt);
}

TEST(Recording, CountsEveryPageAgainstABlockAndSurvivesAFile) {
  Workspace workspace("fragments", recording());
  for (int cycle = 0; cycle < 2; ++cycle) test::run_fragmenting_cycle(workspace);
  Trace trace = workspace.trace();
  EXPECT_FALSE(has_overlap(trace));
  const auto sum = [](const auto& counts) { return std::reduce(counts.begin(), counts.end()); };
  EXPECT_EQ(sum(trace.pages_committed), workspace.stats().pages_committed);
  EXPECT_EQ(sum(trace.pages_moved), workspace.stats().pages_moved);
  EXPECT_EQ(trace.pages_committed[0], 20);

  const test::ScratchFolder folder;
  write_trace(trace, folder.path("trace.csv"));
  EXPECT_EQ(report_json(read_trace(folder.path("trace.csv"))), report_json(trace));
}

TEST(Recording, AManagerGivesItsArrayTypes) {
  auto manager = LayerWorkspaceMgr::for_training(recording());
  const Scope scope = manager.enter(ArrayType::Input);
  const Array input = manager.create(ArrayType::Input, DataType::Float32, {4});
  const Array cache = manager.dup(ArrayType::FfCache, input);
  const Array plain = input.dup();
  EXPECT_THAT(manager.workspace(ArrayType::Input)->trace().array_types,
              ElementsAre("INPUT", "FF_CACHE", ""));
}

TEST(Recording, KeepsTheLast32CyclesAndWhatLivesOn) {
  Workspace workspace("long", recording());
  void* const weights = workspace.allocate(kMiB);
  for (int cycle = 0; cycle < 100; ++cycle) test::run_cycle(workspace, 64);
  const Trace trace = workspace.trace();
  ASSERT_EQ(trace.blocks.size(), 33);
  EXPECT_EQ(trace.blocks[0].size, kMiB);
  EXPECT_EQ(trace.cycles[1], 68);
  EXPECT_THAT(report_text(trace),
              HasSubstr("Nothing in the workspace keeps growing. 1.0 MiB outlives its cycle"));
  deallocate(weights);
}

TEST(Recording, KeepsFewerCyclesIfTheyAreLongAndTheEndOfAnEndlessOne) {
  Workspace workspace("busy", recording());
  const auto run = [&](int blocks) {
    const Scope scope = workspace.enter();
    for (int block = 0; block < blocks; ++block) deallocate(workspace.allocate(64));
  };
  for (int cycle = 0; cycle < 3; ++cycle) run(100'000);
  EXPECT_EQ(workspace.trace().blocks.size(), 200'000);
  run(300'000);
  EXPECT_EQ(workspace.trace().blocks.size(), 250'000);
}

TEST(Recording, APagedBlockHasARowForEachStayInRam) {
  Workspace workspace("paged", recording({.ram_budget = 12 * kMiB}));
  {
    const Scope scope = workspace.enter();
    std::optional<Label> label(std::in_place, "waits");
    PagedBlock waiting(test::allocate_filled(workspace, 8 * kMiB, 1));
    waiting.stash();
    label.emplace("pushes it out");
    deallocate(workspace.allocate(8 * kMiB));
    EXPECT_TRUE(test::is_filled(waiting.fetch(), 8 * kMiB, 1));
  }
  const Trace trace = workspace.trace();
  EXPECT_THAT(trace.labels, ElementsAre("waits", "pushes it out", "waits"));
  EXPECT_THAT(trace.array_types, ElementsAre("saved for backward", "", "saved for backward"));
  EXPECT_FALSE(has_overlap(trace));
  EXPECT_THAT(report_text(trace),
              HasSubstr("A budget of 12.0 MiB serves a loop that needs 16.0 MiB"));
}

TEST(Recording, ThreadsKeepTheirOwnLabelsAndNeverOverlap) {
  Workspace workspace("shared", recording());
  const auto work = [&](const char* name, std::size_t bytes) {
    const Label label(name);
    const Scope scope = workspace.enter();
    for (int block = 0; block < 2000; ++block) deallocate(workspace.allocate(bytes));
  };
  {
    const std::jthread first(work, "first", kMiB);
    const std::jthread second(work, "second", kMiB + 1);
    EXPECT_FALSE(has_overlap(workspace.trace()));
  }
  const Trace trace = workspace.trace();
  ASSERT_EQ(trace.blocks.size(), 4000);
  EXPECT_FALSE(has_overlap(trace));
  for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
    ASSERT_EQ(trace.labels[row], trace.blocks[row].size == kMiB ? "first" : "second");
  }
}

}  // namespace
}  // namespace tenure
