#include <gmock/gmock.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <list>
#include <random>
#include <thread>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"
#include "support/huge_pages.hpp"
#include "support/restrictions.hpp"

namespace tenure::test {
namespace {

TEST_F(Capped, AProcessThatFitsTakesNoSignalAndIsNeverStopped) {
  if (cost_of_large_pages() != 0)
    GTEST_SKIP() << "beside a parent with large pages, the child rightly rehearses a stop";
  in_child([] {
    // Huge pages swell the processes, and within a quarter of the cap a stop is rehearsed.
    const std::size_t bytes = has_huge_frames_unasked() ? kCap / 4 : kCap / 3;
    // A signal's handler would return through this.
    filter_system_calls({SYS_rt_sigreturn}, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    const Block kept = filled(bytes);
    for (int step = 0; step < 20; ++step) EXPECT_TRUE(is_filled(filled(bytes).get(), bytes));
    rusage helpers{};
    getrusage(RUSAGE_CHILDREN, &helpers);
    EXPECT_EQ(helpers.ru_maxrss, 0);
  });
}

TEST_F(Capped, BlocksOfEverySizeKeepTheirBytesWhenPagingStarts) {
  std::vector<std::pair<Block, std::size_t>> blocks;
  for (std::size_t bytes = 5000; bytes < 40 * kMiB; bytes += bytes / 4) {
    blocks.emplace_back(static_cast<char*>(aligned_alloc(64, bytes)), bytes);
    fill(blocks.back().first.get(), bytes);
  }
  for (const auto& [block, bytes] : blocks) {
    EXPECT_TRUE(is_filled(block.get(), bytes));
    EXPECT_GE(malloc_usable_size(block.get()), bytes);
  }
}

TEST_F(Capped, ThreadsGoOnAllocatingWhilePagingStarts) {
  std::array<std::thread, 6> threads;
  for (unsigned seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::thread([seed] {
      std::mt19937 random(seed);
      std::array<std::pair<Block, std::size_t>, 8> blocks;
      for (std::size_t step = 0; step < 200; ++step) {
        auto& [block, bytes] = blocks[random() % blocks.size()];
        const std::size_t resized = 1 + random() % (step * 40'000 + 100'000);
        block.reset(static_cast<char*>(std::realloc(block.release(), resized)));
        ASSERT_TRUE(is_filled(block.get(), std::min(bytes, resized)));
        fill(block.get(), bytes = resized);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_F(Capped, CallocGivesZerosOnMemoryThatWasUsed) {
  for (const std::size_t bytes : {100'000UL, 1'500'000UL, 5'000'000UL, 2 * kCap}) {
    const Block neighbour = cold_filled(bytes);
    filled(bytes);
    const Block zeros(static_cast<char*>(std::calloc(1, bytes)));
    EXPECT_EQ(zeros[0], 0);
    EXPECT_EQ(std::memcmp(zeros.get(), zeros.get() + 1, bytes - 1), 0);
    EXPECT_TRUE(is_filled(neighbour.get(), bytes));
  }
}

TEST_F(Capped, ABlockGrowsInSmallStepsToMoreThanTheCap) {
  const std::size_t step = 100 * pattern().size();
  Block block;
  std::size_t bytes = 0;
  for (; bytes < 2 * kCap; bytes += step) {
    block.reset(static_cast<char*>(std::realloc(block.release(), bytes + step)));
    fill(block.get() + bytes, step);
  }
  EXPECT_TRUE(is_filled(block.get(), bytes));
}

TEST_F(Capped, LargeBlocksMakeRoomAsTheRestGrows) {
  const Block block = filled(kCap * 3 / 4);
  std::list<std::array<char, 1000>> objects;
  while (objects.size() < kCap / 2 / 1000) fill(objects.emplace_back().data(), 1000);
  void* const mapped =
      mmap(nullptr, kCap / 3, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  set_under(kCap, mapped, 1, kCap / 3);
  EXPECT_TRUE(is_filled(block.get(), kCap * 3 / 4));
}

TEST_F(Capped, OnAFullDiskTheProcessGoesOnAboveItsCapAndSaysSoOnce) {
  const std::string said = notes_of_child([] {
    set_limit(RLIMIT_FSIZE, kCap / 2);
    const Block first = filled(kCap);
    const Block second = filled(2 * kCap);
    EXPECT_TRUE(is_filled(first.get(), kCap));
    EXPECT_TRUE(is_filled(second.get(), 2 * kCap));
    usleep(300'000);
  });
  EXPECT_THAT(
      said,
      testing::MatchesRegex(
          "tenure: capped_tests goes on above its cap of 96 MiB, because it cannot page out to "
          "'/var/tmp' \\(File too large\\); raise `ulimit -f`, or use --memory [0-9]+MiB or "
          "more\n"));
}

TEST_F(Capped, WithoutPtraceItSaysSoOnceAndPagesItsLargeBlocks) {
  const std::string said = notes_of_child([] {
    refuse_system_call(SYS_ptrace, EPERM);
    ASSERT_EQ(unshare(0), 0);  // the cap's thread starts again, and inherits that
    const Block kept = filled(kCap / 2);
    EXPECT_TRUE(is_filled(filled(4 * kCap).get(), 4 * kCap));
    EXPECT_TRUE(is_filled(kept.get(), kCap / 2));
    EXPECT_LE(peak_resident_bytes(), 2 * kCap);
  });
  EXPECT_THAT(said, testing::StartsWith("tenure: capped_tests may not pause its threads with "
                                        "ptrace, so only its large blocks are paged\n"));
}

TEST_F(Capped, AnAbsurdRequestFailsAsItWouldWithoutACap) {
  crowd_out();
  EXPECT_EQ(uninitialized(std::size_t{1} << 45), nullptr);
  EXPECT_EQ(errno, ENOMEM);
}

TEST_F(Capped, AProcessThatFitsPagesNothingAfterItHasLostItsRightToLookAtItself) {
  in_child([] {
    ASSERT_EQ(geteuid() == 0 ? setuid(65534) : prctl(PR_SET_DUMPABLE, 0), 0);
    in_child([] {
      filter_system_calls({SYS_rt_sigreturn}, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
      std::vector<Block> blocks;
      const std::size_t count = (75 * kMiB - cost_of_large_pages()) / (5 * kMiB);
      while (blocks.size() < count) blocks.push_back(filled(5 * kMiB));
      for (const Block& block : blocks) EXPECT_TRUE(is_filled(block.get(), 5 * kMiB));
    });
    in_child([] { EXPECT_TRUE(is_filled(cold_filled(kCap).get(), kCap)); });
  });
}

TEST_F(Capped, AChildOfABareForkCanPageToo) {
  static const Block block = filled(2 * kCap);
  static constexpr auto kCheck = [](void* /*unused*/) {
    usleep(100'000);  // while the parent changes its own
    const bool was_filled = is_filled(block.get(), 2 * kCap);
    set_under(kCap, block.get(), 2, 2 * kCap);
    _exit(was_filled && block[0] == 2 ? 0 : 1);
    return 1;
  };
  const Block stack = uninitialized(kMiB);
  const std::array<std::function<long()>, 3> ways = {
      [] { return _Fork(); }, [] { return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); },
      [&] { return clone(kCheck, stack.get() + kMiB, SIGCHLD, nullptr); }};
  for (const auto& make_child : ways) {
    const long child = make_child();
    if (child == 0) kCheck(nullptr);
    set_under(kCap, block.get(), 3, 2 * kCap);
    EXPECT_EQ(wait_for(static_cast<pid_t>(child)), 0);
    fill(block.get(), 2 * kCap);
  }
}

TEST_F(Capped, AChildHasNoPinOfItsParentsOtherThreads) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Block block = cold_filled(4 * kMiB);
  std::thread writer([&] { EXPECT_GT(write(ends[1], block.get(), 4 * kMiB), 0); });
  char byte = 0;
  ASSERT_EQ(read(ends[0], &byte, 1), 1);
  in_child([&] {
    crowd_out();
    crowd_out();
    EXPECT_FALSE(is_resident(block.get() + 2 * kMiB));
  });
  std::signal(SIGPIPE, SIG_IGN);
  close(ends[0]);
  writer.join();
}

TEST_F(Capped, ASecondFreeAborts) {
  crowd_out();
  char* volatile const block = uninitialized(kMiB).release();
  std::free(block);
  EXPECT_DEATH(std::free(block), "no live block starts there");
}

TEST_F(Capped, AChildSeesItsBlocksAsTheyWereAndHasTheSameCap) {
  const Block block = filled(2 * kCap);
  std::array<int, 2> go_ahead{};
  ASSERT_EQ(pipe(go_ahead.data()), 0);
  const pid_t child = start_child([&] {
    char byte = 0;
    ASSERT_EQ(read(go_ahead[0], &byte, 1), 1);
    EXPECT_TRUE(is_filled(block.get(), 2 * kCap));
    set_under(kCap, block.get(), 2, 2 * kCap);
    crowd_out();
    EXPECT_LE(peak_resident_bytes(), kMostResident);
  });
  set_under(kCap, block.get(), 3, 2 * kCap);
  ASSERT_EQ(write(go_ahead[1], "", 1), 1);
  EXPECT_EQ(wait_for(child), 0);
  EXPECT_EQ(block[0], 3);
  EXPECT_EQ(std::memcmp(block.get(), block.get() + 1, 2 * kCap - 1), 0);
}

TEST_F(Capped, AProcessWithIdlePagesCanForkBeforePagingStarts) {
  const Block kept = filled(kMiB);
  filled(kCap / 2);
  in_child([&] { EXPECT_TRUE(is_filled(kept.get(), kMiB)); });
}

TEST_F(Capped, TheCapsThreadsLeaveWhenTheProcessMustBeAlone) {
  const Block block = cold_filled(8 * kMiB);
  EXPECT_EQ(unshare(CLONE_THREAD), 0);
  EXPECT_TRUE(is_filled(block.get(), 8 * kMiB));
}

TEST_F(Capped, FramesAskForHugePagesThoughTheProcessWasDeniedThemJustBefore) {
  const auto setting = [](const char* name) {
    std::ifstream file(std::string("/sys/kernel/mm/transparent_hugepage/") + name);
    return std::string(std::istreambuf_iterator<char>(file), {});
  };
  if (setting("hpage_pmd_size") != "2097152\n" || setting("enabled").ends_with("[never]\n"))
    GTEST_SKIP() << "this machine has no huge pages of a frame's size";
  crowd_out();
  ASSERT_TRUE(earn_frames());
  const Block block = filled(kCap);
  std::ifstream mappings("/proc/self/smaps");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(mappings), {}), testing::HasSubstr(" hg"));
}

}  // namespace
}  // namespace tenure::test
