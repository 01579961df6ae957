#include <tenure/trace/trace.hpp>

#include "support/errors.hpp"
#include "support/scratch_folder.hpp"
#include "trace/block_rules.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <system_error>

namespace tenure {
namespace {

namespace fs = std::filesystem;
using std::invalid_argument;
using testing::ElementsAre;

const fs::path sample_path = TENURE_FIXTURES "/trace.csv";
const fs::path recording_path = TENURE_FIXTURES "/recording.csv";

Trace parse(const std::string& text) {
  const test::ScratchFolder folder;
  return read_trace(folder.write("in.csv", text));
}

Trace parse_row(const std::string& row) {
  return parse("id,lower,upper,size,alignment,offset,gaps\n\n" + row + "\n");
}

TEST(ReadTrace, ReadsEveryColumnOfTheSample) {
  const Trace expected{.blocks = {{0, 12, 4096, 64, 0},
                                  {0, 3, 1536},
                                  {2, 10, 2048, 64, std::nullopt, {{4, 6}, {6, 8, 0, 512}}},
                                  {4, 6, 2048},
                                  {9, 12, 100, 4}},
                       .ids = {"weights", "input", "hidden", "scratch", "007"},
                       .cycles = {0, 0, 0, 1, 1},
                       .hints = {-1, -1, 4096, -1, -1}};
  EXPECT_EQ(read_trace(sample_path), expected);
}

TEST(ReadTrace, ReadsEveryColumnOfTheRecording) {
  const Trace trace = read_trace(recording_path);
  ASSERT_EQ(trace.blocks.size(), 5);
  EXPECT_EQ(trace.blocks[1], (Block{1, 4, 2097152, 1, 4096}));
  EXPECT_THAT(trace.cycles, ElementsAre(0, 7, 7, 8, 8));
  EXPECT_THAT(trace.array_types, ElementsAre("optimizer", "forward", "", "forward", "FF_CACHE"));
  EXPECT_THAT(trace.labels, ElementsAre("Adam", "fc (Linear)", "", "=a, \"b\"", "größe"));
  EXPECT_THAT(trace.pages_committed, ElementsAre(1, 1, 0, 0, 0));
  EXPECT_THAT(trace.pages_moved, ElementsAre(0, 0, 0, 1, 0));
  EXPECT_THAT(trace.figures,
              ElementsAre(CycleFigures{7, 4096, 2101760, 4194304, 0, 8388608, 0, 0, 0, 900, 50, 6},
                          CycleFigures{8, 4608, 2101761, 4194304, 64, 8388608, 512, 1024, 35, 901,
                                       51, 7, 899}));
}

TEST(ReadTrace, ReadsLinesAndHoldersAndWritesThemAlike) {
  const fs::path path = TENURE_FIXTURES "/recording-with-lines.csv";
  const Trace trace = read_trace(path);
  EXPECT_THAT(trace.source_lines, ElementsAre("train.py:41", "train.py:42", ""));
  EXPECT_THAT(trace.source_texts, ElementsAre("y = net(x, \"größe\")", "-y.sum()", ""));
  EXPECT_THAT(trace.holders, ElementsAre("view", "graph output", ""));
  EXPECT_THAT(trace.live_at_end, ElementsAre(true, false, false));
  EXPECT_EQ(trace.figures.back().shapes_vary, 1);
  EXPECT_EQ(trace.figures.back().uses_onednn, 1);

  const test::ScratchFolder folder;
  write_trace(trace, folder.path("copy.csv"));
  fs::copy(path, folder.path("sample.csv"));
  EXPECT_EQ(folder.read("copy.csv"), folder.read("sample.csv"));
}

TEST(ReadTrace, FiguresMayBeFilledDownButNotContradicted) {
  const std::string rows = "id,lower,upper,size,cycle,cycle_live_bytes\na,0,1,4,3,9\n";
  EXPECT_THAT(parse(rows + "b,1,2,4,3,9\n").figures, ElementsAre(CycleFigures{3, 9}));
  EXPECT_ERROR(parse(rows + "b,1,2,4,3,8\n"), invalid_argument, "line 3", "cycle 3 has 9");
  EXPECT_ERROR(parse("id,lower,upper,size,cycle_live_bytes\na,0,1,4,9\n"), invalid_argument,
               "no column 'cycle'");
}

TEST(ReadTrace, FilesAsPeopleSaveThemGiveTheSameTrace) {
  const Trace expected{.blocks = {{0, 3, 4}, {-2, 9, 16}}, .ids = {"a", "b c"}};
  for (const char* const text : {
           "id,lower,upper,size\na,0,3,4\nb c,-2,9,16",
           "\xEF\xBB\xBFid,lower,upper,size\r\na,0,3,4\r\nb c,-2,9,16\r\n",
           "sep=;\nid;lower;upper;size\na;0;3;4\nb c;-2;9;16\n",
           "id\tlower\tupper\tsize\na\t0\t3\t4\nb c\t-2\t9\t16\n",
           "\"id\",\"lower\",\"upper\",\"size\"\n\"a\",\"0\",\"3\",\"4\"\n\"b c\",-2,9,16\n",
           " ID , Lower,UPPER, Size \n a , 0, 3, 4 \n \"b c\" ,-2,+9,16.0\n",
           "size,note,upper,id,lower\n4,\"two,\nlines\",3,a,0\n16,3.5\" disk,9,b c,-2\n",
           "\"Buffers, by size\n\nid,lower,upper,size,\n\na,0,3,4,,\n,,,\n \nb c,-2,9,16\n\n",
           "buffer,begin,upper,size\na,0,3,4\nb c,-2,9,16\n",
           "# Buffer ID,start,end,size\na,0,2,4\nb c,-2,8,16\n",
       }) {
    EXPECT_EQ(parse(text), expected) << text;
  }
}

TEST(ReadTrace, AnInclusiveEndAlsoLengthensGaps) {
  const Trace trace = parse("id,start,end,size,gaps\na,0,9,8,6-6@2:4  1-2\n");
  EXPECT_EQ(trace.blocks.at(0), (Block{0, 10, 8, 1, std::nullopt, {{1, 3}, {6, 7, 2, 4}}}));
}

TEST(ReadTrace, ABadValueNamesItsLineAndColumn) {
  EXPECT_ERROR(parse_row("a,x,3,4"), invalid_argument, "in.csv, line 3, column 2 (lower)", "'x'");
  EXPECT_ERROR(parse_row("a,5,3,4"), invalid_argument, "column 3 (upper)", "before it starts");
  EXPECT_ERROR(parse_row("a,0,3"), invalid_argument, "column 4 (size)", "missing");
  EXPECT_ERROR(parse_row("a,0,3,-4"), invalid_argument, "column 4", "negative");
  EXPECT_ERROR(parse_row("a,0,3,1.000"), invalid_argument, "column 4", "thousands");
  EXPECT_ERROR(parse_row("a,0,3,99999999999999999999"), invalid_argument, "column 4", "64-bit");
  EXPECT_ERROR(parse_row("a,0,3,9000000000000000000"), invalid_argument, "column 4", "2^60");
  EXPECT_ERROR(parse_row("a,0,3,4,0"), invalid_argument, "column 5 (alignment)", "use 1");
  EXPECT_ERROR(parse_row("a,0,3,4,1,-1"), invalid_argument, "column 6 (offset)", "negative");
  EXPECT_ERROR(parse_row("a,0,3,4,1,,1:2"), invalid_argument, "column 7 (gaps)", "like 2-5");
  EXPECT_ERROR(parse_row("a,0,3,4,1,,1-4"), invalid_argument, "column 7", "inside the lifetime");
  EXPECT_ERROR(parse_row("a,0,9,4,1,,1-4 3-5"), invalid_argument, "column 7", "disjoint");
  EXPECT_ERROR(parse_row("a,0,3,4,1,,1-2@0:5"), invalid_argument, "column 7", "4 bytes");
  EXPECT_ERROR(parse_row("a,0,3,4,1,,,8"), invalid_argument, "line 3, column 8", "only 7");
  EXPECT_ERROR(parse_row("\"a,0,3,4"), invalid_argument, "line 3", "never closed");
}

TEST(ReadTrace, ABadHeaderNamesTheCause) {
  EXPECT_ERROR(parse(""), invalid_argument, "is empty");
  EXPECT_ERROR(parse("a,0,3,4\n"), invalid_argument, "no header", "id,lower,upper,size");
  EXPECT_ERROR(parse("title\nid;lower;upper;bytes\n"), invalid_argument, "line 2", "'size'");
  EXPECT_ERROR(parse("id,lower,upper,end,size\n"), invalid_argument, "3 (upper) and 4 (end)");
  EXPECT_ERROR(parse("id,lower,upper,size,note\ra,0,3,4,\r"), invalid_argument, "CR alone");
}

TEST(ReadTrace, ARowOfTotalsIsNotTakenForABlock) {
  const std::string rows = "id,lower,upper,size\na,0,3,4\nb,1,2,8\n";
  EXPECT_ERROR(parse(rows + "Total,1,5,12\n"), invalid_argument, "'Total'", "delete it");
  EXPECT_EQ(parse(rows + "total_loss,1,5,12\n").blocks.size(), 3);
}

TEST(ReadTrace, AnUnreadableFileIsASystemError) {
  const test::ScratchFolder folder;
  EXPECT_ERROR(read_trace(folder.path("none.csv")), std::system_error, "none.csv", "No such file");
  EXPECT_ERROR(read_trace(folder.path("")), std::system_error, "Is a directory");
}

TEST(ReadTrace, TooManyRowsAreRefusedBeforeAnyIsParsed) {
  const std::string text =
      "id,lower,upper,size\nnot a block\n" + std::string(detail::kMaxBlocks, '\n');
  EXPECT_ERROR(parse(text), invalid_argument, "limit of 50000000");
}

TEST(WriteTrace, WritesTheSamplesBackUnchanged) {
  for (const fs::path& sample : {sample_path, recording_path}) {
    const test::ScratchFolder folder;
    fs::copy_file(sample, folder.path("in.csv"));
    write_trace(read_trace(sample), folder.path("out.csv"));
    EXPECT_EQ(folder.read("out.csv"), folder.read("in.csv"));
  }
}

TEST(WriteTrace, NumbersUnnamedBlocksAndOmitsUnusedColumns) {
  const test::ScratchFolder folder;
  write_trace({.blocks = {{0, 3, 4}, {1, 2, 8}}}, folder.path("out.csv"));
  EXPECT_EQ(folder.read("out.csv"), "id,lower,upper,size\n0,0,3,4\n1,1,2,8\n");
}

TEST(WriteTrace, IdsStayText) {
  Trace trace{.ids = {"007", "1e5", "-1", "", " a ", "a,\"b\"\nc", "=1+1", "'=x", "@f", "-A1"}};
  trace.blocks.resize(trace.ids.size());
  const test::ScratchFolder folder;
  write_trace(trace, folder.path("out.csv"));
  EXPECT_EQ(read_trace(folder.path("out.csv")), trace);
  EXPECT_THAT(folder.read("out.csv"), testing::HasSubstr("\n-1,"));
  EXPECT_THAT(folder.read("out.csv"), testing::HasSubstr("\n'=1+1,"));
}

TEST(WriteTrace, NoCellOfALabelOrAnArrayTypeIsAFormula) {
  Trace trace{.labels = {"=1+1", " =1+1", "\t@a", "+b", "c;=1"}};
  trace.array_types = trace.labels;
  trace.blocks.resize(trace.labels.size());
  const test::ScratchFolder folder;
  write_trace(trace, folder.path("out.csv"));
  EXPECT_EQ(folder.read("out.csv"),
            "id,lower,upper,size,array_type,label\n"
            "0,0,0,0,'=1+1,'=1+1\n"
            "1,0,0,0,\"' =1+1\",\"' =1+1\"\n"
            "2,0,0,0,\"'\t@a\",\"'\t@a\"\n"
            "3,0,0,0,'+b,'+b\n"
            "4,0,0,0,\"c;=1\",\"c;=1\"\n");
  EXPECT_EQ(read_trace(folder.path("out.csv")).labels, trace.labels);
}

TEST(WriteTrace, RefusesWhatCouldNotBeReadBack) {
  const test::ScratchFolder folder;
  const std::string path = folder.path("out.csv");
  EXPECT_ERROR(write_trace({.blocks = {{3, 0, 4}}}, path), invalid_argument, "block 0");
  EXPECT_ERROR(write_trace({.blocks = {{}}, .cycles = {1, 2}}, path), invalid_argument, "2 cycles");
  EXPECT_ERROR(write_trace({.blocks = {{}}, .cycles = {1}, .figures = {{2}}}, path),
               invalid_argument, "figures of cycle 2");
  EXPECT_ERROR(write_trace({.blocks = {{}, {}, {}}, .ids = {"a", "b", "sum"}}, path),
               invalid_argument, "adds up the others");
  for (const std::string& label : {std::string("x\n1,2,3,4"), std::string("x\r\ny"),
                                   std::string("x\0", 2), "x" + std::string(200, '\n')}) {
    EXPECT_ERROR(write_trace({.blocks = {{}}, .labels = {label}}, path), invalid_argument,
                 "starts with 'x'");
  }
  EXPECT_EQ(folder.file_count(), 0);
}

TEST(WriteTrace, AFailedWriteLeavesTheOldFile) {
  const test::ScratchFolder folder;
  const std::string path = folder.write("out.csv", "old");
  rlimit original{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit small{1000, original.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_ERROR(write_trace({.blocks = std::vector<Block>(1000)}, path), std::system_error, path);
  ::setrlimit(RLIMIT_FSIZE, &original);
  std::signal(SIGXFSZ, handler);

  EXPECT_EQ(folder.read("out.csv"), "old");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(WriteTrace, KeepsLinksAndPermissions) {
  const test::ScratchFolder folder;
  const std::string target = folder.write("target.csv", "old");
  const fs::perms private_file = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(target, private_file);
  fs::create_symlink(target, folder.path("link.csv"));

  write_trace({}, folder.path("link.csv"));
  EXPECT_EQ(folder.read("target.csv"), "id,lower,upper,size\n");
  EXPECT_EQ(fs::status(target).permissions(), private_file);
}

}  // namespace
}  // namespace tenure
