#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kPage = 64 << 10;  // a multiple of every machine's

int make_filled_file(std::size_t bytes) {
  const int file = make_file();
  for (std::size_t at = 0; at < bytes; at += pattern().size()) {
    EXPECT_GT(write(file, pattern().data(), std::min(pattern().size(), bytes - at)), 0);
  }
  return file;
}

char* map(int file, std::size_t bytes, int protection = PROT_READ | PROT_WRITE) {
  return static_cast<char*>(mmap(nullptr, bytes, protection, MAP_PRIVATE, file, 0));
}

std::size_t written_bytes() { return proc_value("/proc/self/io", "wchar:"); }

TEST_F(Capped, AMappedFileThatIsOnlyReadIsNeverWritten) {
  constexpr std::size_t kBytes = 2 * kCap + 123;
  const int file = make_filled_file(kBytes);
  const std::size_t written_before = written_bytes();
  for (const int protection : {PROT_READ, PROT_READ | PROT_WRITE}) {
    char* const mapped = map(file, kBytes, protection);
    for (int pass = 0; pass < 2; ++pass) EXPECT_TRUE(is_filled(mapped, kBytes));
    EXPECT_EQ(mapped[kBytes], 0);
    EXPECT_EQ(munmap(mapped, kBytes), 0);
  }
  EXPECT_EQ(written_bytes(), written_before);
}

TEST_F(Capped, ChangesToAMappedFileAreKeptAndStayPrivate) {
  constexpr std::size_t kBytes = 20 * kMiB;
  const int file = make_filled_file(kBytes);
  char* const mapped = map(file, kBytes);
  mapped[kBytes - 1] = '!';  // before the handover
  crowd_out();
  mapped[kBytes - 3 * kMiB] = '?';
  crowd_out();
  EXPECT_EQ(mapped[kBytes - 1], '!');
  EXPECT_EQ(mapped[kBytes - 3 * kMiB], '?');
  EXPECT_TRUE(is_filled(mapped, kBytes - 3 * kMiB));
  EXPECT_TRUE(is_filled(map(file, kBytes), kBytes));

  close(file);
  EXPECT_EQ(madvise(mapped, kBytes, MADV_DONTNEED), 0);
  EXPECT_TRUE(is_filled(mapped, kBytes));
}

TEST_F(Capped, AWriteToAReadOnlyMappingIsACrash) {
  volatile char* const mapped = map(make_filled_file(20 * kMiB), 20 * kMiB, PROT_READ);
  crowd_out();
  EXPECT_EXIT(mapped[5] = 1, testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(Capped, AMappedFileCanBeUnmappedInParts) {
  constexpr std::size_t kBytes = 20 * kMiB;
  const int file = make_filled_file(kBytes);
  for (int round = 0; round < 300; ++round) {  // each would keep a descriptor
    char* const mapped = map(file, kBytes);
    if (round == 1) crowd_out();
    ASSERT_EQ(munmap(mapped + 3 * kPage, kBytes - 3 * kPage), 0);
    ASSERT_TRUE(is_filled(mapped, 3 * kPage));
    ASSERT_EQ(munmap(mapped, kPage), 0);
    ASSERT_EQ(munmap(mapped + kPage, 2 * kPage), 0);
    ASSERT_NE(msync(mapped, kPage, MS_ASYNC), 0);
  }
}

TEST_F(Capped, AFileThatIsShortenedUnderItsMappingEndsTheProcessWithAMessage) {
  const int file = make_filled_file(20 * kMiB);
  const char* const mapped = map(file, 20 * kMiB);
  crowd_out();
  ASSERT_EQ(ftruncate(file, kMiB), 0);
  EXPECT_EXIT(is_filled(mapped, 20 * kMiB), testing::ExitedWithCode(125),
              "nothing has shortened it");
}

TEST_F(Capped, MappingAFileKeepsTheProgramsLockOnIt) {
  const int file = make_filled_file(20 * kMiB);
  ASSERT_EQ(lockf(file, F_LOCK, 0), 0);
  munmap(map(file, 20 * kMiB), 20 * kMiB);
  in_child([&] { EXPECT_NE(lockf(file, F_TLOCK, 0), 0); });
}

TEST_F(Capped, DiscardedPagesOfABlockReadAsZeros) {
  const Block block(static_cast<char*>(aligned_alloc(kPage, 8 * kMiB)));
  fill(block.get(), 8 * kMiB);
  crowd_out();
  ASSERT_EQ(madvise(block.get() + kMiB, 7 * kMiB, MADV_DONTNEED), 0);
  crowd_out();
  EXPECT_TRUE(is_filled(block.get(), kMiB));
  EXPECT_EQ(block[kMiB] + block[8 * kMiB - 1], 0);
}

}  // namespace
}  // namespace tenure::test
