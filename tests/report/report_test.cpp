#include <tenure/report/report.hpp>

#include "support/errors.hpp"
#include "support/scratch_folder.hpp"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <limits>

namespace tenure {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;
using testing::Not;

constexpr std::size_t kMiB = std::size_t{1} << 20;
constexpr std::int64_t kCycles = 12;
constexpr std::int64_t kCycleTicks = 10;
constexpr std::int64_t kForEver = kCycles;

/// Adds a block that is made in `cycle`, and freed `cycles` later.
void add(Trace& trace, std::int64_t cycle, std::int64_t cycles, std::size_t size,
         const std::string& label) {
  const std::int64_t lower = cycle * kCycleTicks;
  trace.blocks.push_back(
      {lower, std::min(lower + cycles * kCycleTicks + 5, kCycles * kCycleTicks), size});
  trace.cycles.push_back(cycle);
  trace.labels.push_back(label);
}

Trace steady_loop() {
  Trace trace;
  for (std::int64_t cycle = 0; cycle < kCycles; ++cycle) add(trace, cycle, 0, kMiB, "scratch");
  return trace;
}

/// With the figures of a workspace that wastes nothing.
Trace recorded_loop() {
  Trace trace = steady_loop();
  for (const std::int64_t cycle : trace.cycles) {
    trace.figures.push_back({.cycle = cycle, .peak_bytes = kMiB, .resident_bytes = 2 * kMiB});
  }
  return trace;
}

Json json_of(const Trace& trace) { return Json::parse(report_json(trace)); }

/// Its tone and its sentences, or nothing.
std::string finding(const Trace& trace, const std::string& topic) {
  const Json report = json_of(trace);
  for (const Json& found : report["findings"]) {
    if (found["topic"] != topic) continue;
    return found.value("tone", "") + ": " + found.value("headline", "") + " " +
           found.value("detail", "");
  }
  return "";
}

TEST(Report, ABareTraceHasAFloorAndNoMeasurements) {
  const Json report = json_of({.blocks = {{0, 3, 4}, {3, 9, 5}, {0, 9, 2}}});
  EXPECT_EQ(report["floor_bytes"], 7);
  EXPECT_EQ(report["at_peak"][0]["blocks"], 2);
  EXPECT_TRUE(report["resident_bytes"].is_null());
  EXPECT_TRUE(report["wasted_bytes"].is_null());
}

TEST(Report, AGapCountsOnlyItsWindow) {
  const Block gapped{.lower = 0, .upper = 9, .size = 10, .gaps = {{2, 6, 1, 3}}};
  EXPECT_EQ(json_of({.blocks = {gapped, {3, 5, 20}}})["floor_bytes"], 22);
}

TEST(Report, APlanWastesWhatLiesAboveItsFloor) {
  const Trace plan{.blocks = {{0, 3, 4, 1, 0}, {3, 9, 4, 1, 4}}};
  EXPECT_EQ(json_of(plan)["wasted_bytes"], 4);
  EXPECT_THAT(finding(plan, "waste"), HasSubstr("2.00 times the floor"));
}

TEST(Report, ThePeakIsListedLargestFirst) {
  const Trace trace{.blocks = {{0, 5, 30}, {1, 5, 40}, {2, 5, 30}, {5, 6, 99}},
                    .array_types = {"saved for backward", "forward", "saved for backward", ""},
                    .labels = {"a", "b", "a", "c"}};
  EXPECT_EQ(json_of(trace)["at_peak"], Json::parse(R"([
      {"label": "a", "array_type": "saved for backward", "blocks": 2, "bytes": 60},
      {"label": "b", "array_type": "forward", "blocks": 1, "bytes": 40}])"));
  EXPECT_THAT(finding(trace, "peak"), HasSubstr("60% of it is saved for backward"));
  EXPECT_THAT(finding(trace, "peak"), HasSubstr("ram_budget"));
}

TEST(Report, ALeakComesFirstWithItsRateAndItsMaker) {
  Trace trace = steady_loop();
  add(trace, 0, kForEver, 100 * kMiB, "weights");
  for (std::int64_t cycle = 0; cycle < kCycles; ++cycle) add(trace, cycle, kForEver, 4, "loss");
  const Json report = json_of(trace);
  EXPECT_EQ(report["findings"][0]["topic"], "growth");
  EXPECT_THAT(finding(trace, "growth"),
              HasSubstr("by 4 B a cycle. The largest part is made by loss"));
  EXPECT_EQ(report["survivors"][0]["growth_bytes"], 4);
  EXPECT_EQ(report["survivors"][1]["growth_bytes"], 0);
}

TEST(Report, ABlockThatIsSwappedForALargerOneGrows) {
  Trace trace = steady_loop();
  for (std::int64_t cycle = 0; cycle < kCycles; ++cycle) {
    add(trace, cycle, 1, static_cast<std::size_t>(cycle + 1) * 1024, "keys");
  }
  EXPECT_THAT(finding(trace, "growth"), HasSubstr("by 1.0 KiB a cycle"));
}

TEST(Report, ALeakThatIsPagedOutStillGrows) {
  Trace trace = recorded_loop();
  for (std::size_t cycle = 0; cycle < kCycles; ++cycle) {
    trace.figures[cycle].live_bytes = trace.figures[cycle].on_disk_bytes = cycle * kMiB;
  }
  EXPECT_THAT(finding(trace, "growth"), HasSubstr("by 1.0 MiB a cycle. It goes to disk"));
}

TEST(Report, WhatIsBoundedIsNoLeak) {
  Trace trace = steady_loop();
  for (std::int64_t cycle = 0; cycle < kCycles; ++cycle) {
    add(trace, cycle, 1, cycle % 3 == 0 ? kMiB : 2 * kMiB, "output");
    add(trace, cycle, 4, kMiB, "last four");
    if (cycle < 4) add(trace, cycle, kForEver, kMiB, "full cache");
  }
  EXPECT_EQ(finding(trace, "growth"), "");
  EXPECT_THAT(finding(trace, "steady"), HasSubstr("does not pile up"));
}

TEST(Report, ACacheThatHasFilledIsNoLeak) {
  Trace trace = steady_loop();
  for (std::int64_t cycle = 0; cycle < 7; ++cycle) add(trace, cycle, kForEver, kMiB, "cache");
  EXPECT_EQ(finding(trace, "growth"), "");
  EXPECT_THAT(finding(trace, "steady"), HasSubstr("made by cache, has stopped, but was not freed"));
}

/// A recording of cycles 1000 to 1011, and a block from every 20th cycle since `first`.
Trace with_old_blocks(std::int64_t first, std::int64_t last) {
  Trace trace = recorded_loop();
  for (std::int64_t& cycle : trace.cycles) cycle += 1000;
  for (CycleFigures& figures : trace.figures) figures.cycle += 1000;
  for (std::int64_t cycle = first; cycle <= last; cycle += 20) {
    trace.blocks.push_back({cycle - 1000, kCycles * kCycleTicks, 20 * kMiB});
    trace.cycles.push_back(cycle);
    trace.labels.emplace_back("sample");
  }
  return trace;
}

TEST(Report, ALeakSlowerThanTheRecordingShowsInTheAgesOfItsBlocks) {
  EXPECT_THAT(finding(with_old_blocks(0, 980), "growth"),
              HasSubstr("by 1.0 MiB a cycle. The largest part is made by sample"));
  EXPECT_EQ(finding(with_old_blocks(0, 500), "growth"), "");
  Trace bounded = with_old_blocks(800, 980);
  bounded.blocks[kCycles].upper = 50;
  EXPECT_EQ(finding(bounded, "growth"), "");
}

TEST(Report, HeapGrowthFromBeforeTheRecordingCounts) {
  Trace trace = recorded_loop();
  for (CycleFigures& figures : trace.figures) figures.heap_bytes = 60 * kMiB;
  trace.figures.back().warm_heap_bytes = 10 * kMiB;
  EXPECT_THAT(finding(trace, "heap"), HasSubstr("grown by 50.0 MiB"));
}

TEST(Report, ATraceThatLacksItsPeakSaysSo) {
  Trace trace = recorded_loop();
  trace.figures.back().peak_bytes = 70 * kMiB;
  EXPECT_THAT(finding(trace, "peak"), HasSubstr("lacks the peak of 70.0 MiB"));
}

TEST(Report, TheFloorOfARecordingIsThatOfItsWorkspace) {
  Trace trace;
  for (std::int64_t cycle = 0; cycle < 20; ++cycle) {
    const std::size_t bytes = cycle == 2 ? 70 * kMiB : kMiB;
    trace.blocks.push_back({cycle, cycle + 1, bytes});
    trace.cycles.push_back(cycle);
    trace.figures.push_back({.cycle = cycle, .peak_bytes = bytes});
  }
  EXPECT_EQ(json_of(trace)["floor_bytes"], kMiB);
}

TEST(Report, OverlappingOffsetsAreAWarning) {
  EXPECT_THAT(finding({.blocks = {{0, 3, 4, 1, 0}, {0, 3, 4, 1, 0}}}, "waste"),
              HasSubstr("warning: These offsets are no valid plan"));
}

TEST(Report, TooFewCyclesGiveNoVerdictOnGrowth) {
  Trace trace;
  for (std::int64_t cycle = 0; cycle < 4; ++cycle) add(trace, cycle, kForEver, kMiB, "kept");
  EXPECT_EQ(finding(trace, "growth") + finding(trace, "steady"), "");
  EXPECT_THAT(finding(trace, "loop"),
              HasSubstr("note: Only 4 cycles have blocks, so growth could not be judged"));
  add(trace, 4, kForEver, kMiB, "kept");
  EXPECT_EQ(finding(trace, "loop"), "");
}

TEST(Report, WithoutALoopItSaysSoAndHowFarTheProcessGrew) {
  Trace trace{.blocks = {{0, 1, 8}}, .cycles = {0}};
  EXPECT_THAT(finding(trace, "loop"), HasSubstr("No loop was found"));
  trace.figures = {{.outside_growth_bytes = 31 * kMiB}};
  EXPECT_EQ(finding(trace, "heap"), "");
  trace.figures = {{.outside_growth_bytes = 300 * kMiB}};
  EXPECT_THAT(finding(trace, "heap"), HasSubstr("note: The process grew by 300.0 MiB outside"));
  EXPECT_THAT(finding({}, "empty"), HasSubstr("No memory was recorded, so growth could not be"));
}

TEST(Report, AnAllClearClaimsOnlyWhatTheTraceShows) {
  EXPECT_EQ(finding(steady_loop(), "steady"),
            "good: Nothing in the trace keeps growing. Every block is freed within its cycle. The "
            "trace says nothing of the process's other memory.");
  Trace trace = recorded_loop();
  const std::string all_clear =
      "good: Nothing in the workspace keeps growing. Every block is freed within its cycle.";
  EXPECT_EQ(finding(trace, "steady"), all_clear);
  EXPECT_EQ(finding(trace, "children"), "");
  for (std::size_t cycle = 0; cycle < kCycles; ++cycle)
    trace.figures[cycle].heap_bytes = cycle * kMiB;
  trace.figures.back().child_processes = 1;
  EXPECT_EQ(finding(trace, "steady"), all_clear +
                                          " Outside the workspace, the heap grew by 9.0 MiB. This "
                                          "does not cover the child processes.");
  EXPECT_THAT(finding(trace, "children"), HasSubstr("could not be measured"));
}

TEST(Report, AStoredRecordingTellsOfItsChildren) {
  const Trace trace = read_trace(TENURE_FIXTURES "/recording-with-children.csv");
  EXPECT_THAT(finding(trace, "children"),
              HasSubstr("note: Child processes ran, and were not recorded. 2 of them held at least "
                        "800.0 MiB"));
  EXPECT_THAT(finding(trace, "heap"), HasSubstr("grew by 64.0 MiB"));
  EXPECT_EQ(json_of(trace)["child_bytes"], 800 * kMiB);
}

TEST(Report, SharedMemoryIsNamedIfItRisesButNotIfItSwings) {
  Trace rising = recorded_loop();
  Trace swinging = recorded_loop();
  for (std::size_t cycle = 0; cycle < kCycles; ++cycle) {
    rising.figures[cycle].shared_bytes = cycle * 10 * kMiB;
    swinging.figures[cycle].shared_bytes = cycle % 2 == 0 ? 90 * kMiB : 0;
  }
  EXPECT_THAT(finding(rising, "shared"), HasSubstr("has grown by 90.0 MiB in 9 cycles"));
  EXPECT_EQ(finding(swinging, "shared"), "");
}

TEST(Report, OnlyPagesOfWarmCyclesAreBlamed) {
  Trace trace = recorded_loop();
  trace.pages_committed.resize(trace.blocks.size());
  trace.pages_committed.front() = 50;
  EXPECT_THAT(finding(trace, "pages"), HasSubstr("good: The memory is warm"));
  trace.pages_committed.back() = 3;
  trace.labels.back() = "outlier";
  EXPECT_THAT(finding(trace, "pages"),
              HasSubstr("3 fresh pages and moved 0. The most went to outlier"));
}

TEST(Report, MemoryHeldFarAboveTheFloorIsAWarning) {
  Trace trace = recorded_loop();
  EXPECT_THAT(finding(trace, "waste"), HasSubstr("good: "));
  trace.figures.back().resident_bytes = 65 * kMiB;
  EXPECT_THAT(finding(trace, "waste"), HasSubstr("warning: 64.0 MiB is held beyond the floor"));
}

TEST(Report, ABudgetIsSetAgainstTheFloor) {
  Trace trace = recorded_loop();
  for (CycleFigures& figures : trace.figures) {
    figures.budget_bytes = 2 * kMiB;
    figures.peak_bytes = 8 * kMiB;
    figures.written_bytes = 6 * kMiB;
    figures.waited_microseconds = 2500;
  }
  EXPECT_THAT(finding(trace, "paging"),
              HasSubstr("needs 8.0 MiB. A cycle writes 6.0 MiB to disk, and waits 2.5 ms"));
}

TEST(Report, ThePageAndTheShortAccountSayTheSameOfTheHeap) {
  struct Case {
    std::size_t grown_mebibytes;
    bool shapes_vary;
    bool uses_onednn;
    std::string tone;  // empty for no finding
  };
  for (const auto& [grown, shapes_vary, uses_onednn, tone] :
       {Case{11, true, false, ""}, Case{11, false, true, ""}, Case{11, true, true, "note"},
        Case{50, true, false, "warning"}, Case{50, false, true, "warning"},
        Case{50, true, true, "warning"}}) {
    Trace trace = recorded_loop();
    for (std::size_t cycle = 0; cycle < kCycles; ++cycle) {
      trace.figures[cycle].heap_bytes = kMiB + std::min<std::size_t>(cycle, 10) * grown * kMiB / 10;
    }
    CycleFigures& now = trace.figures.back();
    now.warm_heap_bytes = kMiB;
    now.shapes_vary = shapes_vary ? 1 : 0;
    now.uses_onednn = uses_onednn ? 1 : 0;
    EXPECT_EQ(finding(trace, "heap").substr(0, finding(trace, "heap").find(':')), tone);
    for (const std::string& text :
         {finding(trace, "heap"), report_text(Summary{"", 0, now, shapes_vary})}) {
      const auto has = [&](const char* words) { return text.find(words) != std::string::npos; };
      EXPECT_EQ(has("has grown"), !tone.empty());
      EXPECT_EQ(has("shapes vary"), !tone.empty() && shapes_vary);
      EXPECT_EQ(has("ONEDNN_PRIMITIVE_CACHE_CAPACITY"), shapes_vary && uses_onednn);
    }
  }
}

TEST(Report, AHeapThatHasGrownAtOnceIsNoWarning) {
  Trace trace = recorded_loop();
  for (std::size_t cycle = 6; cycle < kCycles; ++cycle) trace.figures[cycle].heap_bytes = 90 * kMiB;
  EXPECT_THAT(finding(trace, "heap"), HasSubstr("note: "));
}

TEST(Report, APileThatIsFreedInTheEndIsALeakOnlyIfItBeganWithTheLoop) {
  for (const std::int64_t first : {0, 6}) {
    Trace trace = steady_loop();
    for (std::int64_t cycle = first; cycle < kCycles; ++cycle) {
      add(trace, cycle, kForEver, kMiB, "results");
    }
    trace.live_at_end.assign(trace.blocks.size(), false);
    EXPECT_EQ(finding(trace, "growth").empty(), first != 0);
    trace.live_at_end.flip();
    EXPECT_THAT(finding(trace, "growth"), HasSubstr("made by results"));
  }
}

TEST(Report, APileIsNoLeakUntilItPassesAnEarlierOne) {
  for (const int earlier_blocks : {5, 20}) {
    Trace trace = steady_loop();
    for (int block = 0; block < earlier_blocks; ++block) add(trace, 0, 3, kMiB, "batch");
    for (std::int64_t cycle = 4; cycle < kCycles; ++cycle)
      add(trace, cycle, kForEver, kMiB, "batch");
    EXPECT_EQ(finding(trace, "growth").empty(), earlier_blocks == 20);
  }
}

TEST(Report, QuotedCodeStaysOnOneLineOfTheText) {
  const std::string code = "y = f(" + std::string(60, 'a') + ", " + std::string(60, 'b') + ")";
  const Trace trace{.blocks = {{0, 1, 8}}, .source_lines = {"a.py:1"}, .source_texts = {code}};
  EXPECT_THAT(report_text(trace), HasSubstr("a.py:1\n`" + code + "`.\n"));
}

TEST(Report, TheTextHasEveryFigureOfARecording) {
  const std::string text = report_text(read_trace(TENURE_FIXTURES "/recording.csv"));
  for (const char* const row :
       {"5 blocks in 2 cycles\n", "live +4.5 KiB", "floor +2.0 MiB", "resident +4.0 MiB",
        "budget +8.0 MiB", "on disk +512 B", "wasted +2.0 MiB", "heap +901 B", "mapped files +51 B",
        "shared +7 B"}) {
    EXPECT_THAT(text, testing::ContainsRegex(row));
  }
}

TEST(Report, ALabelCannotCommandATerminalOrEndThePagesData) {
  const Trace trace{.blocks = {{0, 1, 8}}, .labels = {"\x1b[2J</script><!--\xff"}};
  EXPECT_THAT(report_text(trace), Not(HasSubstr("\x1b")));
  EXPECT_THAT(report_text({.blocks = {{0, 1, 8}}, .labels = {"a\u009bb\u00b5"}}),
              HasSubstr("a b\u00b5"));
  const test::ScratchFolder folder;
  write_report(trace, folder.path("page.html"));
  EXPECT_THAT(folder.read("page.html"), HasSubstr(R"(\u003c/script>\u003c!--)"));
}

TEST(Report, EmptyAndExtremeTracesAreReported) {
  using Limits = std::numeric_limits<std::int64_t>;
  const test::ScratchFolder folder;
  for (const auto& [trace, floor] : std::vector<std::pair<Trace, std::size_t>>{
           {{}, 0},
           {{.blocks = {{2, 2, 8}, {0, 4, 0}}, .cycles = {0, 1}}, 0},
           {{.blocks = {{Limits::min(), Limits::max(), kMiB << 40}, {0, 1, 1}}}, (kMiB << 40) + 1},
           {{.blocks = {{0, 1, 8}, {5, 5, 8}}, .cycles = {9, -3}}, 8}}) {
    EXPECT_EQ(json_of(trace)["floor_bytes"], floor);
    write_report(trace, folder.path("page.html"));
    EXPECT_THAT(folder.read("page.html"), testing::EndsWith("</html>\n"));
  }
}

TEST(Report, AMalformedTraceLeavesNoFile) {
  const test::ScratchFolder folder;
  EXPECT_ERROR(
      write_report({.blocks = {{0, 1, 8}}, .labels = {"a", "b"}}, folder.path("page.html")),
      std::invalid_argument, "2 labels");
  EXPECT_EQ(folder.file_count(), 0);
}

}  // namespace
}  // namespace tenure
