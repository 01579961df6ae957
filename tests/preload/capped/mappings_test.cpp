#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <list>
#include <random>
#include <thread>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"
#include "support/restrictions.hpp"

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

/// It never gets past the cap, because files that keep passing it are left to the kernel.
bool is_filled_below_cap(const char* first, std::size_t bytes) {
  const std::size_t step = 25 * pattern().size();
  const Pace pace(kCap -
                  kCap / 14);  // which waits a little above where paging starts at the latest
  for (std::size_t at = 0; at < bytes; at += step) {
    pace.wait();
    if (!is_filled(first + at, std::min(step, bytes - at))) return false;
  }
  return true;
}

TEST_F(Capped, AWritableMappingThatIsOnlyReadStaysUnderTheCapAndIsNeverCopied) {
  constexpr std::size_t kBytes = 2 * kCap + 123;
  const int file = make_filled_file(kBytes);
  const std::size_t written_before = written_bytes();
  char* const mapped = map(file, kBytes);
  for (int pass = 0; pass < 12; ++pass) EXPECT_TRUE(is_filled_below_cap(mapped, kBytes));
  EXPECT_EQ(mapped[kBytes], 0);
  EXPECT_LT(1024 * proc_value("/proc/self/status", "RssAnon:"), kCap / 4);
  EXPECT_EQ(munmap(mapped, kBytes), 0);
  EXPECT_LT(written_bytes() - written_before, 8 * kMiB);  // the rest of the process
}

TEST_F(CappedWithFiles, FilesThatAreReadOnlyOrSharedAreLeftToTheKernel) {
  constexpr std::size_t kBytes = 2 * kCap;
  const int file = make_filled_file(kBytes);
  const std::array<std::function<void*()>, 4> ways = {
      [&] { return map(file, kBytes, PROT_READ); },
      [&] { return mmap(nullptr, kBytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0); },
      [&] { return mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0); },
      [&] { return mremap(map(file, kPage, PROT_READ), kPage, kBytes, MREMAP_MAYMOVE); }};
  for (const auto& map_it : ways) {
    EXPECT_EQ("", notes_of_child([&] {
                filter_system_calls({SYS_rt_sigreturn}, SECCOMP_RET_KILL_PROCESS,
                                    SECCOMP_RET_ALLOW);
                void* const mapped = map_it();
                for (int pass = 0; pass < 3; ++pass) {
                  EXPECT_TRUE(is_filled(mapped, kBytes));
                  EXPECT_TRUE(is_filled(filled(kCap / 2).get(), kCap / 2));
                }
              }));
  }
}

TEST_F(CappedWithFiles, PagesThatWereNotWrittenFollowTheFile) {
  constexpr std::size_t kBytes = 20 * kMiB;
  const int file = make_filled_file(kBytes);
  char* const early = map(file, kBytes);
  early[kPage] = '!';
  crowd_out();
  char* const late = map(file, kBytes);
  late[kPage] = '!';
  const std::array<volatile char*, 3> views{early, late, map(file, kBytes, PROT_READ)};
  for (const char letter : {'1', '2', '3'}) {
    for (const std::size_t at : {0UL, kPage, 10 * kMiB}) ASSERT_EQ(pwrite(file, &letter, 1, at), 1);
    for (const volatile char* const view : views) {
      EXPECT_EQ(view[0], letter);
      EXPECT_EQ(view[10 * kMiB], letter);
      EXPECT_EQ(view[kPage], view == views[2] ? letter : '!');
    }
    crowd_out();
    crowd_out();
  }
}

TEST_F(Capped, AMappingThatIsChangedAllOverIsPagedAndCanShowItsFileAgain) {
  constexpr std::size_t kBytes = 2 * kCap + 123;
  char* const mapped = map(make_filled_file(kBytes), kBytes);
  set_under(kCap, mapped, '!', kBytes);
  in_child([&] { EXPECT_EQ(std::count(mapped, mapped + kBytes, '!'), kBytes); });
  ASSERT_EQ(madvise(mapped, kCap + kPage, MADV_DONTNEED), 0);
  crowd_out();
  EXPECT_TRUE(is_filled(mapped, kCap + kPage));
  EXPECT_EQ(std::count(mapped, mapped + kBytes, '!'), kBytes - kCap - kPage);
}

TEST_F(CappedWithFiles, ADiscardShowsTheFileAlsoAfterAMappingWasCutInTwo) {
  constexpr std::size_t kBytes = 20 * kMiB;
  char* const mapped = map(make_filled_file(kBytes), kBytes);
  set_under(kCap, mapped, '!', kBytes);
  crowd_out();
  crowd_out();
  ASSERT_EQ(munmap(mapped + kBytes - kPage, kPage), 0);
  EXPECT_EQ(std::count(mapped, mapped + kBytes - kPage, '!'), kBytes - kPage);
  ASSERT_EQ(madvise(mapped, kBytes - kPage, MADV_DONTNEED), 0);
  EXPECT_TRUE(is_filled(mapped, kBytes - kPage));
}

/// Their pages keep coming while room is short, so whatever drops clean pages is kept busy.
TEST_F(CappedWithFiles, NoWriteToASmallPrivateMappingIsLost) {
  constexpr std::size_t kBytes = 6 * kMiB;
  const int file = make_filled_file(kBytes);
  const std::list<std::array<char, 1000>> objects(kCap * 3 / 4 / 1000);
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      std::array<char*, 3> recent{};
      for (std::size_t step = 0; step < 1000; ++step) {
        char*& mapped = recent[step % recent.size()];
        for (std::size_t at = kMiB; mapped != nullptr && at < kBytes; at += 2 * kMiB)
          ASSERT_EQ(mapped[at], '!');
        if (mapped != nullptr) munmap(mapped, kBytes);
        mapped = map(file, kBytes);
        for (std::size_t at = 0; at < kBytes; at += kPage)
          (void)*static_cast<volatile char*>(mapped + at);
        for (std::size_t at = kMiB; at < kBytes; at += 2 * kMiB) mapped[at] = '!';
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

/// As large as a library's constants, so that the cap gains by unmapping it.
alignas(kPage) const std::array<char, 24 * kMiB> kConstants{'a'};

TEST_F(CappedWithFiles, ALibrarysPagesAreUnmappedAndKeepWhatTheProgramHasChanged) {
  auto* const constants = const_cast<volatile char*>(kConstants.data());
  const auto read_all = [&] {
    for (std::size_t at = 0; at < kConstants.size(); at += 4096) (void)constants[at];
  };
  const auto is_mapped_in = [&](std::size_t at) { return is_resident(&kConstants[at]); };
  char* const first = const_cast<char*>(kConstants.data());
  ASSERT_EQ(mprotect(first, 6 * kMiB, PROT_READ | PROT_WRITE), 0);
  constants[5 * kMiB] = '!';
  ASSERT_EQ(mprotect(first + 4 * kMiB, 2 * kMiB, PROT_READ), 0);
  read_all();
  for (int round = 0; round < 1000 && is_mapped_in(20 * kMiB); ++round) crowd_out();
  EXPECT_FALSE(is_mapped_in(20 * kMiB));
  EXPECT_EQ(constants[5 * kMiB], '!');
}

TEST_F(Capped, ChangesToAMappedFileAreKeptAndStayPrivate) {
  constexpr std::size_t kBytes = 20 * kMiB;
  const int file = make_filled_file(kBytes);
  char* const mapped = map(file, kBytes);
  mapped[kBytes - 1] = '!';  // before paging starts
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

TEST_F(CappedWithFiles, AMappedFileCanBeUnmappedInParts) {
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

TEST_F(CappedWithFiles, AMappedFileCanBeProtectedAndMoved) {
  constexpr std::size_t kBytes = 10 * kMiB;
  const int file = make_filled_file(2 * kBytes);
  crowd_out();
  char* const mapped = map(file, kBytes);
  EXPECT_EQ(mprotect(mapped, kBytes, PROT_READ | PROT_WRITE), 0);
  ASSERT_EQ(mprotect(mapped, kBytes, PROT_READ), 0);
  EXPECT_TRUE(is_open(mapped));
  ASSERT_EQ(mprotect(mapped, kBytes, PROT_READ | PROT_WRITE), 0);
  mapped[kBytes - 1] = '!';
  EXPECT_TRUE(is_filled(mapped, kBytes - 1));
  munmap(mapped, kBytes);
  EXPECT_TRUE(is_filled(mremap(map(file, kBytes), kBytes, 2 * kBytes, MREMAP_MAYMOVE), 2 * kBytes));
}

TEST_F(CappedWithFiles, AMappedFileWhoseChangesWerePagedCanGrowAgainAndAgain) {
  constexpr std::size_t kBytes = 10 * kMiB;
  char* mapped = map(make_filled_file(3 * kBytes), kBytes);
  for (std::size_t at = 0; at < kBytes; at += 3 * kMiB) mapped[at] = '!';
  crowd_out();
  crowd_out();
  for (const std::size_t bytes : {kBytes, 2 * kBytes}) {
    mapped = static_cast<char*>(mremap(mapped, bytes, bytes + kBytes, MREMAP_MAYMOVE));
    ASSERT_NE(mapped, MAP_FAILED);
  }
  for (std::size_t at = 0; at < kBytes; at += 3 * kMiB)
    EXPECT_EQ(std::exchange(mapped[at], pattern()[at % pattern().size()]), '!');
  EXPECT_TRUE(is_filled(mapped, 3 * kBytes));
}

TEST_F(CappedWithFiles, ADiscardIsNotLostWhileAnotherThreadProtectsTheMapping) {
  constexpr std::size_t kBytes = 10 * kMiB;
  const int file = make_filled_file(kBytes);
  crowd_out();
  for (int round = 0; round < 300; ++round) {
    char* const mapped = map(file, kBytes);
    mapped[0] = '!';
    std::atomic<bool> has_started = false;
    std::thread protector([&] {
      has_started = true;
      mprotect(mapped + kBytes - kPage, kPage, PROT_READ);
    });
    while (!has_started) sched_yield();
    EXPECT_EQ(madvise(mapped, kPage, MADV_DONTNEED), 0);
    protector.join();
    ASSERT_EQ(mapped[0], 'a');
    munmap(mapped, kBytes);
  }
}

TEST_F(CappedWithFiles, AChildThatCannotSeeItsPagesStillFollowsTheFile) {
  constexpr std::size_t kBytes = 20 * kMiB;
  const int file = make_filled_file(kBytes);
  in_child([&] {
    char* const inherited = map(file, kBytes);
    ASSERT_EQ(geteuid() == 0 ? setuid(65534) : prctl(PR_SET_DUMPABLE, 0), 0);
    in_child([&] {
      const std::array<volatile char*, 2> views{inherited, map(file, kBytes)};
      for (volatile char* const view : views) view[kPage] = '!';
      crowd_out();
      crowd_out();
      ASSERT_EQ(pwrite(file, "1", 1, 0), 1);
      for (volatile char* const view : views) {
        EXPECT_EQ(view[0], '1');
        EXPECT_EQ(view[kPage], '!');
      }
    });
  });
}

TEST_F(Capped, ARootWithoutProcGetsANoteAndNoWayOut) {
  if (geteuid() != 0) GTEST_SKIP() << "only root may call chroot";
  const std::string said = notes_of_child([] {
    const Block block = cold_filled(kCap);
    ASSERT_EQ(chroot("/usr/share"), 0);
    for (int descriptor = 3; descriptor < 1024; ++descriptor)
      EXPECT_NE(faccessat(descriptor, "../status", F_OK, 0), 0);
    const Block other = filled(kCap);
    usleep(300'000);
    EXPECT_TRUE(is_filled(block.get(), kCap));
  });
  EXPECT_THAT(said, testing::HasSubstr("because it cannot read /proc"));
}

TEST_F(CappedWithFiles, WhatIsLeftOfAShortenedFileKeepsItsChanges) {
  const int file = make_filled_file(20 * kMiB);
  volatile char* const mapped = map(file, 20 * kMiB);
  mapped[0] = '!';
  mapped[kMiB] = '!';
  crowd_out();
  crowd_out();
  ASSERT_EQ(ftruncate(file, kPage), 0);
  EXPECT_EQ(mapped[0], '!');
}

TEST_F(CappedWithFiles, HundredsOfMappedFilesLeaveItAbleToPage) {
  const int file = make_filled_file(8 * kMiB);
  for (int count = 0; count < 250; ++count) ASSERT_EQ(*map(file, 8 * kMiB), 'a');
  EXPECT_TRUE(is_filled(cold_filled(8 * kMiB).get(), 8 * kMiB));
}

TEST_F(Capped, AFileThatIsShortenedUnderItsMappingFailsAsItWouldWithoutACap) {
  const int file = make_filled_file(20 * kMiB);
  const char* const mapped = map(file, 20 * kMiB);
  crowd_out();
  ASSERT_EQ(ftruncate(file, kMiB), 0);
  EXPECT_EXIT(is_filled(mapped, 20 * kMiB), testing::KilledBySignal(SIGBUS), "");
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
