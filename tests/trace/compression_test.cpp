#include <tenure/report/report.hpp>
#include <tenure/trace/trace.hpp>

#include "support/errors.hpp"
#include "support/gzip.hpp"
#include "trace/input_file.hpp"

#include <gtest/gtest.h>
#include <zstd.h>

namespace tenure {
namespace {

using test::gzipped;

/// Without a checksum, as PyTorch writes it.
std::string as_zstd(std::string_view text) {
  std::string bytes(ZSTD_compressBound(text.size()), 0);
  bytes.resize(ZSTD_compress(bytes.data(), bytes.size(), text.data(), text.size(), 3));
  return bytes;
}

class Compression : public testing::Test {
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

using Gzip = Compression;
using Zstd = Compression;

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

TEST_F(Gzip, AnOutputOfThatNameIsWhatZlibReads) {
  const Trace trace = read(long_csv());
  write_trace(trace, folder.path("out.csv.gz"));
  write_report(trace, folder.path("page.html.gz"));
  write_report(trace, folder.path("page.html"));
  for (const auto& [name, text] :
       {std::pair("out.csv.gz", long_csv()), std::pair("page.html.gz", folder.read("page.html"))}) {
    gzFile file = gzopen(folder.path(name).c_str(), "rb");
    std::string expanded(text.size() + 1, 0);
    expanded.resize(gzfread(expanded.data(), 1, expanded.size(), file));
    EXPECT_EQ(gzdirect(file), 0) << "it is plain";
    EXPECT_EQ(gzclose(file), Z_OK);
    EXPECT_TRUE(expanded == text) << name;
  }
}

TEST_F(Zstd, ACsvFileAndAProfileReadAsTheyDoPlain) {
  EXPECT_EQ(read(as_zstd(long_csv())), read(long_csv()));
  std::filesystem::copy(TENURE_FIXTURES "/profile.json", folder.path("profile"));
  EXPECT_EQ(read(as_zstd(folder.read("profile"))), read_trace(folder.path("profile")));
}

TEST_F(Zstd, JoinedAndSkippedFramesAreReadToTheEnd) {
  const std::string skipped("\x50\x2a\x4d\x18\x01\0\0\0x", 9);
  const Trace trace = read(skipped + as_zstd("id,lower,upper,size\na,0,") + as_zstd("1,8"));
  EXPECT_EQ(trace.blocks, (std::vector<Block>{{0, 1, 8}}));
}

TEST_F(Zstd, AFileThatIsCutAnywhereIsTruncated) {
  const std::string whole = as_zstd("id,lower,upper,size\na,0,1,8\n");
  for (std::size_t size = 4; size < whole.size(); ++size) {
    EXPECT_ERROR(read(whole.substr(0, size)), std::invalid_argument, "zstd file is truncated");
  }
}

TEST_F(Zstd, AFileThatExpandsTooFarOrNeedsTooLongAWindowIsRefused) {
  detail::InputFile file(folder.write("bomb", as_zstd(std::string(std::size_t{65} << 20, 'x'))));
  const auto read_all = [&] {
    while (!file.take().empty()) {
    }
  };
  EXPECT_ERROR(read_all(), std::invalid_argument, "500 times its size", "unzstd");
  const std::string window_of_a_gibibyte("\x28\xb5\x2f\xfd\0\xa0", 6);
  EXPECT_ERROR(read(window_of_a_gibibyte), std::invalid_argument, "very long window", "unzstd");
}

TEST_F(Zstd, AnOutputOfThatNameIsWhatTheLibraryReadsAndHasAChecksum) {
  write_trace(read(long_csv()), folder.path("out.csv.zst"));
  std::string written = folder.read("out.csv.zst");
  std::string expanded(long_csv().size(), 0);
  EXPECT_EQ(ZSTD_decompress(expanded.data(), expanded.size(), written.data(), written.size()),
            expanded.size());
  EXPECT_TRUE(expanded == long_csv());
  written.back() ^= 1;
  EXPECT_ERROR(read(written), std::invalid_argument, "zstd file is damaged");
}

TEST_F(Compression, AnotherFormatIsNamed) {
  for (const auto& [start, name] :
       {std::pair("\3757zXZ", "as xz"), std::pair("BZh91AY&SY", "as bzip2"),
        std::pair("\x04\x22\x4d\x18", "as lz4"), std::pair("PK\x03\x04", "as zip")}) {
    const std::string contents = start + std::string(9, 0);
    const std::string words = name;
    EXPECT_ERROR(read(contents), std::invalid_argument, words, "; expand it with ");
  }
  EXPECT_EQ(read("BZh model\nid,lower,upper,size\na,0,1,8\n").blocks.size(), 1);
}

TEST_F(Compression, PlainTextIsNotWrittenUnderAnotherFormatsName) {
  for (const char* const name : {"a.csv.xz", "a.csv.bz2", "a.csv.lz4", "a.zip"}) {
    EXPECT_ERROR(write_trace({}, folder.path(name)), std::invalid_argument, "in .gz or .zst");
  }
  EXPECT_EQ(folder.file_count(), 0);
}

}  // namespace
}  // namespace tenure
