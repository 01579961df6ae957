#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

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
  const auto count_descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  for (const bool is_paged : {false, true}) {
    if (is_paged) crowd_out();
    const auto descriptors = count_descriptors();
    char* const mapped = map(file, kBytes);
    mapped[kBytes - 1] = '!';
    if (is_paged) crowd_out();
    ASSERT_EQ(munmap(mapped + 5 * kMiB, kPage), 0);
    char* const in_the_hole =
        static_cast<char*>(mmap(mapped + 5 * kMiB, kPage, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    ASSERT_EQ(in_the_hole, mapped + 5 * kMiB);
    *in_the_hole = 7;
    EXPECT_TRUE(is_filled(mapped, 5 * kMiB));
    EXPECT_EQ(mapped[kBytes - 1], '!');
    ASSERT_EQ(munmap(mapped, 5 * kMiB), 0);
    ASSERT_EQ(munmap(in_the_hole + kPage, kBytes - 5 * kMiB - kPage), 0);
    EXPECT_EQ(*in_the_hole, 7);
    EXPECT_TRUE(!is_paged || count_descriptors() == descriptors);
  }
}

TEST_F(Capped, AFileThatIsMappedOverPagedMemoryNeverGetsAnotherBlocksBytes) {
  constexpr std::size_t kBytes = 20 * kMiB;
  const int shared = make_filled_file(4 * kMiB);
  const auto cover = [&](char* first) {
    EXPECT_EQ(mmap(first, 4 * kMiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, shared, 0),
              first);
  };
  crowd_out();
  char* const mapped = map(make_filled_file(kBytes), kBytes);
  cover(mapped + 2 * kMiB);
  munmap(mapped, kBytes);
  cover(Block(static_cast<char*>(aligned_alloc(2 * kMiB, 4 * kMiB))).get());
  std::memset(Block(static_cast<char*>(aligned_alloc(2 * kMiB, 4 * kMiB))).get(), 0, 4 * kMiB);
  crowd_out();
  EXPECT_TRUE(is_filled(map(shared, 4 * kMiB), 4 * kMiB));
}

TEST_F(Capped, AMappedFileCanBeProtectedAndMoved) {
  constexpr std::size_t kBytes = 10 * kMiB;
  const int file = make_filled_file(2 * kBytes);
  crowd_out();
  char* const mapped = map(file, kBytes, PROT_READ);
  EXPECT_EQ(mprotect(mapped, kBytes, PROT_READ), 0);
  EXPECT_FALSE(is_open(mapped));
  ASSERT_EQ(mprotect(mapped, kBytes, PROT_READ | PROT_WRITE), 0);
  mapped[kBytes - 1] = '!';
  EXPECT_TRUE(is_filled(mapped, kBytes - 1));
  munmap(mapped, kBytes);
  EXPECT_TRUE(is_filled(mremap(map(file, kBytes), kBytes, 2 * kBytes, MREMAP_MAYMOVE), 2 * kBytes));
}

TEST_F(Capped, HundredsOfMappedFilesLeaveItAbleToPage) {
  const int file = make_filled_file(8 * kMiB);
  for (int count = 0; count < 250; ++count) ASSERT_EQ(*map(file, 8 * kMiB), 'a');
  EXPECT_TRUE(is_filled(cold_filled(8 * kMiB).get(), 8 * kMiB));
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
  char* const mapped = map(file, 20 * kMiB);
  ASSERT_EQ(lockf(file, F_LOCK, 0), 0);
  munmap(mapped, 20 * kMiB);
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
