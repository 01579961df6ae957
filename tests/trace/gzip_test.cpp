#include <tenure/trace/trace.hpp>

#include "support/errors.hpp"
#include "support/gzip.hpp"
#include "trace/input_file.hpp"

#include <gtest/gtest.h>

namespace tenure {
namespace {

using test::gzipped;

class Gzip : public testing::Test {
 protected:
  Trace read(const std::string& contents) { return read_trace(folder.write("any name", contents)); }

  /// It fills several pieces of the reader, also when compressed.
  static std::string long_csv() {
    std::string text = "id,lower,upper,size\n";
    for (unsigned row = 0; row < 20'000; ++row) {
      text += std::to_string(row * 2654435761U) + ",0,1," + std::to_string(row) + "\n";
    }
    return text;
  }

  test::ScratchFolder folder;
};

TEST_F(Gzip, ACsvFileReadsAsItDoesPlain) {
  const Trace plain = read(long_csv());
  ASSERT_EQ(plain.blocks.size(), 20'000);
  EXPECT_EQ(read(gzipped(long_csv())), plain);
}

TEST_F(Gzip, JoinedAndPaddedFilesAreReadToTheEnd) {
  const Trace trace =
      read(gzipped("id,lower,upper,size\na,0,") + gzipped("") + gzipped("1,8") + std::string(9, 0));
  EXPECT_EQ(trace.blocks, (std::vector<Block>{{0, 1, 8}}));
}

TEST_F(Gzip, AFileThatIsCutAnywhereIsTruncated) {
  const std::string whole = gzipped("id,lower,upper,size\na,0,1,8\n");
  for (std::size_t size = 2; size < whole.size(); ++size) {
    EXPECT_ERROR(read(whole.substr(0, size)), std::invalid_argument, "gzip file is truncated");
  }
}

TEST_F(Gzip, AChangedByteIsNoticed) {
  std::string contents = gzipped("id,lower,upper,size\na,0,1,8\n");
  contents[contents.size() - 5] ^= 1;  // in the checksum
  EXPECT_ERROR(read(contents), std::invalid_argument, "gzip file is damaged");
}

TEST_F(Gzip, AFileThatExpandsTooFarIsRefusedEarly) {
  const std::string mebibyte = gzipped(std::string(std::size_t{1} << 20, 'x'));
  std::string bomb;
  for (int count = 0; count < 1000; ++count) bomb += mebibyte;
  detail::InputFile file(folder.write("bomb", bomb));
  std::size_t expanded = 0;
  const auto read_all = [&] {
    while (!file.peek().empty()) expanded += file.take().size();
  };
  EXPECT_ERROR(read_all(), std::invalid_argument, "past the limit of 500 times its size", "gunzip");
  EXPECT_EQ(expanded, detail::InputFile::kFreelyExpandedBytes);
}

}  // namespace
}  // namespace tenure
