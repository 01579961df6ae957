// Runs the built command as a user would.

#include <tenure/plan/plan.hpp>
#include <tenure/trace/trace.hpp>

#include "support/child.hpp"
#include "support/instances.hpp"
#include "support/scratch_folder.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pty.h>

#include <array>

namespace tenure {
namespace {

using testing::HasSubstr;

constexpr const char* kSmall = "id,lower,upper,size\na,0,3,4\nb,3,9,4\nc,0,9,2\n";
constexpr const char* kSmallPlan = "id,lower,upper,size,offset\na,0,3,4,2\nb,3,9,4,2\nc,0,9,2,0\n";

class Command : public testing::Test {
 protected:
  /// Runs in the folder, and returns the exit code.
  int run(const std::string& arguments) {
    const test::ScratchFolder streams;
    const std::string line = "cd '" + folder.path("") + "' && '" TENURE_COMMAND "' " + arguments +
                             " >'" + streams.path("out") + "' 2>'" + streams.path("err") + "'";
    const int status = std::system(line.c_str());
    out = streams.read("out");
    err = streams.read("err");
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  /// Returns the message.
  std::string refusal_of(const std::string& arguments) {
    EXPECT_EQ(run(arguments), 2) << arguments;
    EXPECT_EQ(out, "");
    return err;
  }

  /// Returns the floor, which no short search reaches.
  std::string write_hard_input() {
    const std::vector<Block> blocks = test::crowded_blocks(2000);
    write_trace({.blocks = blocks}, folder.path("in.csv"));
    return std::to_string(plan_offsets(blocks, {.steps = 0}).floor);
  }

  test::ScratchFolder folder;
  std::string out;
  std::string err;
};

TEST_F(Command, PlanMinimisesAndCheckAcceptsTheResult) {
  folder.write("in.csv", kSmall);
  EXPECT_EQ(run("plan in.csv -o out.csv"), 0);
  EXPECT_THAT(out, HasSubstr("No plan is lower.\n  height       6 "));
  EXPECT_EQ(err, "");
  EXPECT_EQ(folder.read("out.csv"), kSmallPlan);
  EXPECT_EQ(run("check out.csv --capacity 6"), 0);
  EXPECT_EQ(out, "valid: 3 blocks in 6 bytes\n");
}

TEST_F(Command, PlanSaysThatOffsetsArePinsAndCanIgnoreThem) {
  folder.write("in.csv", "id,lower,upper,size,offset\na,0,3,4,2\nb,3,9,4,6\nc,0,9,2,0\n");
  EXPECT_EQ(run("plan in.csv"), 0);
  EXPECT_THAT(out, HasSubstr("No plan that keeps the pins is lower.\n  height       10 "));
  EXPECT_THAT(out, HasSubstr("3 of the 3 blocks are pinned"));
  EXPECT_EQ(run("plan in.csv --capacity 6"), 1);
  EXPECT_THAT(out, HasSubstr("--ignore-offsets"));
  EXPECT_EQ(run("plan in.csv --json"), 0);
  EXPECT_THAT(out, HasSubstr(R"("pinned":3)"));

  EXPECT_EQ(run("plan in.csv --ignore-offsets -o out.csv"), 0);
  EXPECT_THAT(out, testing::Not(HasSubstr("pin")));
  EXPECT_EQ(folder.read("out.csv"), kSmallPlan);
}

TEST_F(Command, PlanAndReportOpenOneDeviceOfAProfile) {
  std::filesystem::copy(TENURE_FIXTURES "/profile.json", folder.path("in.json"));
  EXPECT_EQ(run("report in.json --json"), 0);
  EXPECT_THAT(out, HasSubstr(R"("floor_bytes":7560)"));
  EXPECT_EQ(err, "tenure: reading cuda:1, which allocates the most; --device can choose cpu\n");
  EXPECT_EQ(run("report in.json --device cpu"), 0);
  EXPECT_THAT(err, HasSubstr("five active steps or more"));
  EXPECT_EQ(run("plan in.json --device cpu"), 0);
  EXPECT_THAT(out, HasSubstr("height       8 "));
  EXPECT_EQ(err, "");
  EXPECT_THAT(refusal_of("report in.json --device gpu"), HasSubstr("choose cuda:1 or cpu"));
}

TEST_F(Command, RefusesFilesThatWouldLoseABlockOrAConstraint) {
  using namespace std::string_literals;
  for (const auto& [text, cause] :
       {std::pair{"id,lower,upper,size,align\na,0,2,3,8\n"s, "name it 'alignment'"},
        {"id,lower,upper,size,note\na,0,2,4,\"x\nb,0,2,3,y\nc,0,2,3,5\"\n", "line 2: a quote"},
        {"id,lower,upper,size\na,0,2,4\0\0b,0,2,3\n"s, "zero bytes"},
        {"id,lower,upper,size\na,0,2,4\nb,0,2,3\nSum,0,4,7\n", "adds up the others"}}) {
    folder.write("in.csv", text);
    EXPECT_THAT(refusal_of("plan in.csv"), HasSubstr(cause));
  }
}

TEST_F(Command, WritesToAPipeButNeverOverItsOwnOutput) {
  folder.write("in.csv", kSmall);
  EXPECT_THAT(refusal_of("plan in.csv -o ''"), HasSubstr("name a file"));
  EXPECT_THAT(refusal_of("plan in.csv -o -"), HasSubstr("/dev/stdout"));
  EXPECT_THAT(refusal_of("plan in.csv -o /dev/stdout"), HasSubstr("would be replaced"));
  EXPECT_EQ(run("plan in.csv -o /dev/stdout 2>/dev/null | cat"), 0);
  EXPECT_EQ(out, kSmallPlan);
}

TEST_F(Command, JsonHasTheResultAndNothingElse) {
  folder.write("in.csv", kSmall);
  EXPECT_EQ(run("plan in.csv --json --capacity 1.5KiB --threads 2"), 0);
  EXPECT_THAT(out, testing::StartsWith(R"({"status":"fits","blocks":3,"capacity":1536,"height":6,)"
                                       R"("lower_bound":6,"floor":6,"gap":0,"seconds":)"));
  EXPECT_THAT(out, testing::EndsWith("}\n"));
  EXPECT_EQ(folder.file_count(), 1);
}

TEST_F(Command, MiniMallocsFlagsAndColumnsWorkUnchanged) {
  folder.write("in.csv",
               "buffer_id,start,end,size,alignment,gaps,offset\n"
               "pinned,0,8,4,1,3-5,0\nin_gap,3,5,4,1,,\naligned,0,2,2,3,,\n");
  EXPECT_EQ(run("plan --capacity=8 --input=in.csv --output=out.csv --timeout=1m30s --validate"), 0);
  const std::vector<Block> blocks = read_trace(folder.path("out.csv")).blocks;
  ASSERT_EQ(blocks.size(), 3);
  EXPECT_EQ(blocks[0], (Block{0, 9, 4, 1, 0, {{3, 6}}}));
  EXPECT_EQ(blocks[2].offset, 6);
  EXPECT_EQ(run("check out.csv --capacity=8"), 0);
}

TEST_F(Command, ACapacityThatCannotBeMetExitsWithOneAndKeepsAPlan) {
  write_trace({.blocks = test::blocks_above_their_floor()}, folder.path("in.csv"));
  EXPECT_EQ(run("plan in.csv -o out.csv --capacity 7 --timeout inf --json"), 1);
  EXPECT_THAT(out, HasSubstr(R"("status":"cannot_fit")"));
  EXPECT_THAT(out, HasSubstr(R"("lower_bound":8,"floor":7)"));
  EXPECT_EQ(run("check out.csv"), 0);
}

TEST_F(Command, RunningOutOfTimeFailsOnlyWithACapacityAndKeepsAPlan) {
  const std::string floor = write_hard_input();
  EXPECT_EQ(run("plan in.csv -o out.csv --timeout 10ms --capacity " + floor), 3);
  EXPECT_THAT(out, HasSubstr("raise --timeout"));
  EXPECT_EQ(run("check out.csv"), 0);
  EXPECT_EQ(run("plan in.csv --timeout 0.3 --json"), 0);
  EXPECT_THAT(out, HasSubstr(R"("status":"timed_out")"));
  EXPECT_EQ(err, "") << "progress is for terminals";
}

TEST_F(Command, ATerminalShowsProgressAndCtrlCKeepsTheBestPlan) {
  write_hard_input();
  const std::string input = folder.path("in.csv");
  const std::string output = folder.path("out.csv");
  int terminal = -1;
  const pid_t child = ::forkpty(&terminal, nullptr, nullptr, nullptr);
  ASSERT_GE(child, 0);
  if (child == 0) {
    ::execl(TENURE_COMMAND, "tenure", "plan", input.c_str(), "-o", output.c_str(), nullptr);
    ::_exit(127);
  }
  std::string screen;
  const auto shows = [&](const char* text) {
    std::array<char, 256> buffer{};
    while (screen.find(text) == std::string::npos) {
      const ssize_t count = ::read(terminal, buffer.data(), buffer.size());
      if (count <= 0) return false;
      screen.append(buffer.data(), static_cast<std::size_t>(count));
    }
    return true;
  };
  EXPECT_TRUE(shows("Ctrl-C keeps it")) << screen;
  EXPECT_EQ(::write(terminal, "\x03", 1), 1);
  EXPECT_TRUE(shows("Interrupted")) << screen;
  EXPECT_EQ(test::wait_for(child), W_EXITCODE(130, 0));
  ::close(terminal);
  EXPECT_EQ(run("check out.csv"), 0);
}

TEST_F(Command, PlanCompressesWhatIsNamedSo) {
  folder.write("in.csv", kSmall);
  EXPECT_EQ(run("plan in.csv -o out.csv.gz --capacity 1k"), 0);
  EXPECT_THAT(folder.read("out.csv.gz"), testing::StartsWith("\x1f\x8b"));
  EXPECT_EQ(run("plan out.csv.gz -o out.csv.zst"), 0);
  EXPECT_THAT(folder.read("out.csv.zst"), testing::StartsWith("\x28\xb5\x2f\xfd"));
  EXPECT_EQ(run("check out.csv.zst"), 0);
}

TEST_F(Command, CheckNamesTheBlocksAtFault) {
  folder.write("overlap.csv", "id,lower,upper,size,offset\na,0,3,4,0\nb,5,6,1,0\nc,2,9,4,3\n");
  EXPECT_EQ(run("check overlap.csv"), 1);
  EXPECT_EQ(out, "not valid: 'a' (row 1) and 'c' (row 3) both use byte 3 at time 2\n");
  folder.write("plan.csv", kSmallPlan);
  EXPECT_EQ(run("check plan.csv --capacity 5"), 1);
  EXPECT_THAT(out, HasSubstr("ends above the capacity, 5"));
  folder.write("in.csv", kSmall);
  EXPECT_THAT(refusal_of("check in.csv"), HasSubstr("'a' (row 1) has no offset"));
}

TEST_F(Command, ReportPrintsTextOrJsonOrWritesAPage) {
  folder.write("in.csv", kSmall);
  EXPECT_EQ(run("report in.csv"), 0);
  EXPECT_THAT(out, HasSubstr("The peak is 6 B, in 2 blocks."));
  EXPECT_EQ(run("report in.csv --json"), 0);
  EXPECT_THAT(out, HasSubstr(R"("floor_bytes":6,)"));
  EXPECT_EQ(run("report in.csv -o out.html"), 0);
  EXPECT_EQ(out + err, "");
  EXPECT_THAT(folder.read("out.html"), testing::StartsWith("<!doctype html>"));
}

TEST_F(Command, ReportKeepsItsInputAndNamesWhatIsWrong) {
  folder.write("in.csv", kSmall);
  EXPECT_THAT(refusal_of("report in.csv -o ./in.csv"), HasSubstr("is also the input"));
  EXPECT_EQ(folder.read("in.csv"), kSmall);
  EXPECT_THAT(refusal_of("report none.csv"), HasSubstr("none.csv' (No such file"));
  EXPECT_THAT(refusal_of("report in.csv -o no/out.html"), HasSubstr("cannot write 'no/out.html'"));
}

TEST_F(Command, BadInputLeavesTheOldOutput) {
  folder.write("out.csv", "old");
  folder.write("value.csv", "id,lower,upper,size\na,0,3,4kB\n");
  folder.write("pins.csv", "id,lower,upper,size,offset\na,0,3,4,\nb,0,3,4,0\nc,0,3,4,2\n");
  EXPECT_THAT(refusal_of("plan value.csv -o out.csv"), HasSubstr("line 2, column 4 (size)"));
  EXPECT_THAT(refusal_of("plan pins.csv -o out.csv"), HasSubstr("'b' (row 2) and 'c' (row 3)"));
  EXPECT_THAT(refusal_of("plan none.csv -o out.csv"), HasSubstr("none.csv' (No such file"));
  EXPECT_THAT(refusal_of("plan out.csv -o ./out.csv"), HasSubstr("is also the input"));
  EXPECT_EQ(folder.read("out.csv"), "old");
  EXPECT_EQ(folder.file_count(), 3);
}

TEST_F(Command, AMistakeGetsAPointerToWhatWasMeant) {
  for (const auto& [arguments, pointer] : {
           std::pair("rnu true", "no command 'rnu'; did you mean `tenure run`?"),
           {"device", "`tenure devices`"},
           {"help", "`tenure --help`"},
           {"python train.py --help 'a b'", "`tenure run -- python train.py --help 'a b'`"},
           {"train.py 3", "`tenure run -- python train.py 3`, or `python -m tenure train.py 3`"},
           {"trace.csv.gz", "`tenure report trace.csv.gz`"},
           {"--memory 2g true", "write `tenure run --memory ...`"},
           {"--memory=2g run true", "write `tenure run --memory ...`"},
           {"plan in.csv --memory 2g", "--memory is an option of `tenure run`"},
           {"run --memroy 2g touch ran", "no option --memroy; did you mean --memory?"},
           {"run --mem=2g touch ran", "did you mean --memory?"},
           {"run --report touch ran", "`python -m tenure --report FILE.html script.py`"},
           {"--report page.html train.py", "--report is an option of `python -m tenure`"},
           {"run --limit=2g touch ran", "`tenure run --memory SIZE`"},
           {"run --quiet --ram-budget 2g -- touch ran", "`python -m tenure --ram-budget SIZE"},
           {"run -m pytest", "`tenure run -- python -m module`"},
           {"run --unheard-of touch ran", "--unheard-of"},
       }) {
    EXPECT_THAT(refusal_of(arguments), HasSubstr(pointer));
  }
  EXPECT_EQ(folder.file_count(), 0);
}

TEST_F(Command, BadArgumentsAreRefusedBeforeAnyFileIsRead) {
  EXPECT_THAT(refusal_of(""), HasSubstr("subcommand"));
  EXPECT_THAT(refusal_of("plan"), HasSubstr("required"));
  EXPECT_THAT(refusal_of("plan none.csv --threads 0"), HasSubstr("--threads"));
  EXPECT_THAT(refusal_of("plan none.csv -o no/out.csv"), HasSubstr("cannot write 'no/out.csv'"));
  EXPECT_THAT(refusal_of("plan none.csv -o out.csv.xz"), HasSubstr("that name is for xz"));
  EXPECT_THAT(refusal_of("plan none.csv -o ."), HasSubstr("Is a directory"));
  for (const std::string size : {"-1", "1.024", "1X", "99999999999999999999", "99999999TiB"}) {
    EXPECT_THAT(refusal_of("plan none.csv --capacity=" + size), HasSubstr("is not a size"));
  }
  for (const std::string time : {"-1s", "1d", "1m30", "nan", "s"}) {
    EXPECT_THAT(refusal_of("plan none.csv --timeout=" + time), HasSubstr("is not a time"));
  }
}

}  // namespace
}  // namespace tenure
