// The captures of other profilers. The bytes are the first that memray 1.21 and heaptrack 1.4
// wrote.

#include <tenure/trace/trace.hpp>

#include "support/errors.hpp"
#include "support/gzip.hpp"
#include "support/scratch_folder.hpp"

#include <gtest/gtest.h>

namespace tenure {
namespace {

using namespace std::string_literals;

TEST(ForeignCapture, MemraysIsNamedCompressedOrNot) {
  const test::ScratchFolder folder;
  const std::string plain = "memray\0\x0d\0\0\0\xf0\x07\x0b\x03\0\0\x8f\0"s;
  const std::string compressed = "\x04\x22\x4d\x18\x40\x40\xc0\xa2\x37\0\0\xfa\x04"s + plain;
  for (const std::string& start : {plain, compressed, test::gzipped(plain)}) {
    EXPECT_ERROR(read_trace(folder.write("in.bin", start)), std::invalid_argument,
                 "in.bin: this is a capture of memray", "memray flamegraph", "tenure run --record");
  }
}

TEST(ForeignCapture, HeaptracksIsNamedRawOrInterpreted) {
  const test::ScratchFolder folder;
  for (const std::string start :
       {"v 10400 3\nX /bin/true\n", "v 10400 3\nx d /usr/bin/true\nX /bin/true\n"}) {
    EXPECT_ERROR(read_trace(folder.write("in.gz", test::gzipped(start))), std::invalid_argument,
                 "a capture of heaptrack", "heaptrack --analyze", "tenure run --record");
  }
}

TEST(ForeignCapture, ASimilarTitleIsStillCsv) {
  const test::ScratchFolder folder;
  for (const std::string title : {"memray", "v 10400 3", "v 2\nX axis", "\x80 per block"}) {
    const std::string path = folder.write("in.csv", title + "\nid,lower,upper,size\na,0,1,8\n");
    EXPECT_EQ(read_trace(path).blocks.size(), 1);
  }
}

}  // namespace
}  // namespace tenure
