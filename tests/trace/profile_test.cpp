// Reading what torch.profiler exports. tests/python/test_profiles.py tries real exports.

#include <tenure/trace/trace_file.hpp>

#include "support/errors.hpp"
#include "support/gzip.hpp"

#include <gtest/gtest.h>

namespace tenure {
namespace {

using detail::read_trace_file;
using testing::ElementsAre;

constexpr const char* kProfile = TENURE_FIXTURES "/profile.json";

class Profile : public testing::Test {
 protected:
  Trace read(const std::string& contents) { return read_trace(folder.write("in.json", contents)); }

  std::string sample() {
    std::filesystem::copy(kProfile, folder.path("sample"));
    return folder.read("sample");
  }

  static std::string event(int time, const std::string& bytes) {
    return R"({"name": "[memory]", "ts": )" + std::to_string(time) +
           R"(, "args": {"Addr": 64, "Bytes": )" + bytes + "}}";
  }

  test::ScratchFolder folder;
};

TEST_F(Profile, HasOperatorsAsLabelsAndStepsAsCycles) {
  const Trace trace = read_trace(kProfile);
  EXPECT_THAT(trace.blocks, ElementsAre(Block{0, 1, 512}, Block{1, 3, 512}, Block{2, 4, 2048},
                                        Block{3, 4, 1024}, Block{0, 4, 4488}));
  EXPECT_THAT(trace.labels, ElementsAre("code before the profile", "aten::linear", "AddmmBackward0",
                                        "Adam.step", "code before the profile"));
  EXPECT_THAT(trace.array_types, ElementsAre("", "forward", "backward", "optimizer", ""));
  EXPECT_THAT(trace.cycles, ElementsAre(7, 7, 7, 8, 7));
  EXPECT_THAT(trace.live_at_end, ElementsAre(false, false, true, true, true));
}

TEST_F(Profile, TheBusiestDeviceIsReadUnlessAnotherIsChosen) {
  EXPECT_THAT(read_trace_file(kProfile, "").devices, ElementsAre("cuda:1", "cpu"));
  EXPECT_THAT(read_trace_file(kProfile, "cpu").trace.blocks, ElementsAre(Block{1, 2, 8}));
  for (const char* const device : {"cuda", "cuda:1"}) {
    EXPECT_EQ(read_trace_file(kProfile, device).trace, read_trace(kProfile));
  }
  EXPECT_ERROR(read_trace_file(kProfile, "cuda:0"), std::invalid_argument, "choose cuda:1 or cpu");
  EXPECT_ERROR(read_trace_file(TENURE_FIXTURES "/trace.csv", "cpu"), std::invalid_argument,
               "leave out --device");
}

TEST_F(Profile, ReadsAlikeGzippedOrBehindAByteOrderMark) {
  const std::string text = sample();
  EXPECT_EQ(read(test::gzipped(text)), read_trace(kProfile));
  EXPECT_EQ(read("\xEF\xBB\xBF\r\n" + text), read_trace(kProfile));
}

TEST_F(Profile, AnAddressThatIsGivenOutAgainWasFreed) {
  const Trace trace = read("[" + event(1, "8") + "," + event(2, "16") + "]");
  EXPECT_THAT(trace.blocks, ElementsAre(Block{1, 2, 8}, Block{2, 3, 16}));
  EXPECT_THAT(trace.cycles, ElementsAre());
}

TEST_F(Profile, TheMostThatTheChosenDeviceReservedIsKept) {
  const auto on_gpu = [](int index, int time, int reserved) {
    return event(time, R"(8, "Device Type": 1, "Device Id": )" + std::to_string(index) +
                           R"(, "Total Reserved": )" + std::to_string(reserved));
  };
  const std::string path =
      folder.write("in.json", "[" + on_gpu(0, 1, 4096) + "," + on_gpu(0, 2, 512) + "," +
                                  on_gpu(1, 3, 9000) + "]");
  EXPECT_EQ(read_trace(path).allocator, AllocatorFigures{.reserved_bytes = 4096});
  EXPECT_EQ(read_trace_file(path, "cuda:1").trace.allocator.reserved_bytes, 9000);
  EXPECT_EQ(read_trace(kProfile).allocator, AllocatorFigures{});
}

TEST_F(Profile, ValuesAreWholeWhereverThePiecesOfTheFileEnd) {
  const std::string text = sample();
  const Trace expected = read(text);
  for (std::size_t before_end = 0; before_end < text.size(); before_end += 3) {
    ASSERT_EQ(read("{" + std::string((64 << 10) - before_end, ' ') + text.substr(1)), expected);
  }
}

TEST_F(Profile, AGpusAnnotationLabelsNothingOnAThreadWithItsStreamsNumber) {
  for (const std::string name :
       {"Optimizer.step#Adam.step", "autograd::engine::evaluate_function: AddBackward0"}) {
    const Trace trace = read(
        R"([{"cat": "cpu_op", "name": "aten::linear", "pid": 7, "tid": 7, "ts": 10, "dur": 5,
             "args": {"Sequence number": 3}},
            {"name": "[memory]", "pid": 7, "tid": 7, "ts": 11, "args": {"Addr": 64, "Bytes": 8}},
            {"cat": "gpu_user_annotation", "pid": 0, "tid": 7, "ts": 1, "dur": 99, "name": ")" +
        name + "\"}]");
    EXPECT_THAT(trace.labels, ElementsAre("aten::linear"));
    EXPECT_THAT(trace.array_types, ElementsAre("forward"));
  }
}

TEST_F(Profile, AFileThatIsCutAnywhereIsTruncated) {
  const std::string text = sample();
  for (std::size_t size = 1; size <= text.rfind('}'); size += 7) {
    EXPECT_ERROR(read(text.substr(0, size)), std::invalid_argument, "the profile is truncated");
  }
}

TEST_F(Profile, EachKindOfBadFileHasItsMessage) {
  for (const auto& bad : std::vector<std::pair<std::string, std::string>>{
           {R"({"traceEvents": [{"name": "aten::add", "ts": 1}]})", "profile_memory=True"},
           {"[[1, 2], [[0, 8], [0, 9]]]", "export_chrome_trace"},
           {R"({"segments": {"traceEvents": []}})", "no traceEvents"},
           {R"({"traceEvents": [}    )", "not valid JSON at byte 18"},
           {R"([{"name": "[memory]", "ts": 1}])", "memory event 1 lacks"},
           {"[" + event(1, "8") + "," + event(2, "1e3") + "]", "memory event 2 lacks"},
           {"[" + event(1, "-9223372036854775808") + "]", "limit of 2^60"},
           {std::string(1'000'000, '['), "nests deeper than the limit of 200"},
           {R"({"a": ")" + std::string(std::size_t{17} << 20, 'x'), "limit of 16.0 MiB"}}) {
    EXPECT_ERROR(read(bad.first), std::invalid_argument, "in.json: ", bad.second);
  }
}

TEST_F(Profile, AnyOperatorsNameCanBeWrittenAsCsv) {
  const std::string name = R"(=a\u0000\r\n1,2,3,4)" + std::string(147, 'x') + "éé";
  const Trace trace = read(R"([{"cat": "cpu_op", "ts": 0, "dur": 2, "name": ")" + name + "\"}," +
                           event(1, "8") + "]");
  EXPECT_THAT(trace.labels, ElementsAre("=a   1,2,3,4" + std::string(147, 'x') + "..."));
  write_trace(trace, folder.path("out.csv"));
  EXPECT_EQ(read_trace(folder.path("out.csv")), trace);
}

TEST_F(Profile, ATitleInBracketsIsStillCsv) {
  for (const std::string title : {"[draft]", "{model}"}) {
    EXPECT_EQ(read(title + "\nid,lower,upper,size\na,0,1,8\n").blocks.size(), 1);
  }
}

}  // namespace
}  // namespace tenure
