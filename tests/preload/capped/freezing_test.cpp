// Memory that is not a large block, and threads that wait while it is frozen.

#include <gmock/gmock.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <fstream>
#include <future>
#include <list>
#include <random>
#include <sstream>
#include <thread>

#include "preload/capped/capped.hpp"
#include "support/child.hpp"

namespace tenure::test {
namespace {

using namespace std::chrono_literals;

char* map_zeros(std::size_t bytes, int flags = 0) {
  return static_cast<char*>(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
}

bool is_zero(const char* first, std::size_t bytes) {
  return first[0] == 0 && std::memcmp(first, first + 1, bytes - 1) == 0;
}

/// Has the threads stopped again and again, for as long as it lives.
class Pressure {
 public:
  Pressure() = default;
  Pressure(const Pressure&) = delete;
  Pressure& operator=(const Pressure&) = delete;
  ~Pressure() {
    is_done_ = true;
    thread_.join();
  }

 private:
  std::atomic<bool> is_done_ = false;
  std::thread thread_{[this] {
    while (!is_done_) munmap(set_under(kCap, map_zeros(2 * kCap), 1, 2 * kCap), 2 * kCap);
  }};
};

std::array<char, 2 * kCap> static_array;

TEST_F(Capped, SmallBlocksMappingsAndStaticDataArePaged) {
  std::list<std::array<char, 1000>> objects;
  while (objects.size() < 2 * kCap / 1000) fill(objects.emplace_back().data(), 1000);
  char* const mapped = map_zeros(2 * kCap, MAP_POPULATE);
  fill(mapped, 2 * kCap);
  fill(static_array.data(), static_array.size());
  for (const auto& object : objects) ASSERT_TRUE(is_filled(object.data(), object.size()));
  EXPECT_TRUE(is_filled(mapped, 2 * kCap));
  EXPECT_TRUE(is_filled(static_array.data(), static_array.size()));
}

TEST_F(Capped, NoWriteFromAnotherProcessOfTheJobIsLost) {
  constexpr std::size_t kPages = 2048;
  constexpr std::size_t kStride = 4096;
  char* const table = map_zeros(kPages * kStride);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const pid_t parent = getpid();
  const pid_t writer = start_child([&] {
    const auto until = std::chrono::steady_clock::now() + 2s;
    for (std::size_t step = 0; std::chrono::steady_clock::now() < until; ++step) {
      std::size_t round = 0;
      const iovec own{&round, sizeof round};
      const iovec theirs{table + step * 61 % kPages * kStride, sizeof round};
      ASSERT_EQ(process_vm_readv(parent, &own, 1, &theirs, 1, 0), sizeof round);
      ASSERT_EQ(round++, step / kPages);
      ASSERT_EQ(process_vm_writev(parent, &own, 1, &theirs, 1, 0), sizeof round);
    }
  });
  const Pressure pressure;
  EXPECT_EQ(wait_for(writer), 0);
}

TEST_F(Capped, AHeapThatIsKeptFromChildrenIsPaged) {
  std::vector<char*> pieces(2 * kCap / kMiB);
  for (char*& piece : pieces) {
    ASSERT_EQ(madvise(piece = map_zeros(kMiB), kMiB, MADV_DONTFORK), 0);
    fill(piece, kMiB);
  }
  for (const char* const piece : pieces) EXPECT_TRUE(is_filled(piece, kMiB));
}

TEST_F(Capped, AStopEndsThoughTheCapCannotBeKept) {
  const std::string notes = notes_of_child([] {
    alarm(100);
    // Code is not paged. So far apart, it needs megabytes of records, which the helper can freeze
    // again and again.
    for (std::uintptr_t place = 16; place < 1016; ++place) {
      void* const code =
          mmap(reinterpret_cast<void*>(place << 32), kMiB / 4, PROT_READ | PROT_WRITE | PROT_EXEC,
               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      std::memset(code, 1, kMiB / 4);
      *static_cast<char*>(mmap(static_cast<char*>(code) + kMiB, 1, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
    }
    std::this_thread::sleep_for(4s);
  });
  EXPECT_THAT(notes, testing::HasSubstr("cannot be paged"));
}

TEST_F(Capped, ZerosThatAreHardlyTouchedAreNotPaged) {
  const Block zeros(static_cast<char*>(std::calloc(10, kCap)));
  for (std::size_t step = 0; step < 100'000; ++step) ++zeros[step % 300 * (kCap / 30)];
  EXPECT_LT(proc_value("/proc/self/io", "write_bytes:"), kMiB);
}

TEST_F(Capped, FrozenPagesThatAreDiscardedReadAsZeros) {
  for (const int advice : {MADV_DONTNEED, MADV_FREE}) {
    char* const mapped = map_zeros(2 * kCap);
    fill(mapped, 2 * kCap);
    ASSERT_EQ(madvise(mapped + kMiB, 2 * kCap - kMiB, advice), 0);
    EXPECT_TRUE(is_zero(mapped + kMiB, 2 * kCap - kMiB));
    EXPECT_TRUE(is_filled(mapped, kMiB));
    munmap(mapped, 2 * kCap);
  }
}

TEST_F(Capped, SoDoThoseThatAGuardOrProcessMadviseHasDiscarded) {
  constexpr int kInstallGuard = 102;
  constexpr int kRemoveGuard = 103;
  constexpr long kPidfdOpen = 434;
  constexpr long kProcessMadvise = 440;
  if (madvise(nullptr, 0, kInstallGuard) != 0) GTEST_SKIP() << "both calls need Linux 6.13";
  constexpr std::size_t kPart = 4 * kMiB;
  const Block block(static_cast<char*>(aligned_alloc(kMiB, 3 * kPart)));
  for (char* const memory : {map_zeros(3 * kPart), block.get()}) {
    fill(memory, 3 * kPart);
    crowd_out();
    ASSERT_EQ(madvise(memory + kPart, kPart, kInstallGuard), 0);
    EXPECT_FALSE(is_open(memory + kPart));
    ASSERT_EQ(madvise(memory + kPart, kPart, kRemoveGuard), 0);
    const iovec last{memory + 2 * kPart, kPart};
    EXPECT_EQ(
        syscall(kProcessMadvise, syscall(kPidfdOpen, getpid(), 0), &last, 1, MADV_DONTNEED, 0),
        kPart);
    EXPECT_TRUE(is_filled(memory, kPart));
    EXPECT_TRUE(is_zero(memory + kPart, 2 * kPart));
  }
}

TEST_F(Capped, MemoryThatIsLeftOutOfCoreDumpsStaysSoWhenItIsFrozen) {
  char* const mapped = map_zeros(2 * kCap);
  ASSERT_EQ(madvise(mapped + 4 * kMiB, kMiB, MADV_DONTDUMP), 0);
  fill(mapped, 2 * kCap);
  usleep(100'000);  // the advice is renewed just after a stop
  EXPECT_FALSE(is_resident(mapped + 4 * kMiB));
  std::ostringstream start;
  start << std::hex << reinterpret_cast<std::uintptr_t>(mapped + 4 * kMiB) << '-';
  std::ifstream mappings("/proc/self/smaps");
  std::string line;
  while (std::getline(mappings, line) && !line.starts_with(start.str())) {
  }
  while (std::getline(mappings, line) && !line.starts_with("VmFlags:")) {
  }
  EXPECT_THAT(line, testing::HasSubstr(" dd"));
}

TEST_F(Capped, AFrozenMappingGrowsMovesAndShrinks) {
  char* mapped = map_zeros(kCap);
  fill(mapped, kCap);
  for (std::size_t size = kCap; size < 3 * kCap; size += kCap) {
    mapped = static_cast<char*>(mremap(mapped, size, size + kCap, MREMAP_MAYMOVE));
    ASSERT_NE(mapped, MAP_FAILED);
    EXPECT_TRUE(is_zero(mapped + size, kCap));
    fill(mapped + size, kCap);
    set_under(kCap, map_zeros(kCap), 1, kCap);  // most likely where it was
  }
  for (std::size_t at = 0; at < 3 * kCap; at += kCap) EXPECT_TRUE(is_filled(mapped + at, kCap));
  EXPECT_EQ(mremap(mapped, 3 * kCap, kCap, 0), mapped);
  EXPECT_TRUE(is_filled(mapped, kCap));
}

TEST_F(Capped, SystemCallsWithoutLibcReachFrozenMemory) {
  const Block block = filled(2 * kCap);
  const int file = make_file();
  const auto first = reinterpret_cast<long>(block.get());
  EXPECT_EQ(call_without_libc(SYS_pwrite64, {file, first, kMiB}), kMiB);
  EXPECT_EQ(call_without_libc(SYS_pread64, {file, first + (9L << 20), kMiB}), kMiB);
  EXPECT_TRUE(is_filled(block.get() + 9 * kMiB, kMiB));
}

TEST_F(Capped, TimeoutsAreNeitherCutShortNorStretched) {
  const int events = epoll_create1(0);
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const timeval patience{.tv_usec = 300'000};
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const timespec time{.tv_nsec = 300'000'000};
  const sigset_t none{};
  epoll_event event{};
  char byte = 0;
  const std::array<std::function<bool()>, 6> waits{
      [&] { return epoll_wait(events, &event, 1, 300) == 0; },
      [&] { return syscall(SYS_epoll_pwait, events, &event, 1, 300, nullptr, 8) == 0; },
      [&] { return sigtimedwait(&none, nullptr, &time) == -1 && errno == EAGAIN; },
      [&] { return recv(ends[0], &byte, 1, 0) == -1 && errno == EAGAIN; },
      [&] { return nanosleep(&time, nullptr) == 0; },
      [&] { return poll(nullptr, 0, 300) == 0; }};
  // A wait that began afresh at each stop would never end.
  alarm(100);
  const Pressure pressure;
  for (const auto& wait : waits) {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_TRUE(wait()) << &wait - waits.data() << ": " << std::strerror(errno);
    EXPECT_GE(std::chrono::steady_clock::now() - start, 290ms);
  }
}

#if defined(__x86_64__)
TEST_F(Capped, AWaitWithoutLibcIsNotInterrupted) {
  const int events = epoll_create1(0);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  epoll_event event{.events = EPOLLIN};
  epoll_ctl(events, EPOLL_CTL_ADD, ends[0], &event);
  auto result = std::async(std::launch::async, [&] {
    return call_without_libc(SYS_epoll_wait, {events, reinterpret_cast<long>(&event), 1, -1});
  });
  filled(3 * kCap);
  ASSERT_EQ(write(ends[1], "", 1), 1);
  EXPECT_EQ(result.get(), 1);
}
#endif

TEST_F(Capped, WritesAndReadsThatWaitAreWholeAndLoseNothing) {
  constexpr std::size_t kBytes = 3 * kMiB;
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Pressure pressure;
  std::thread writer([&] {
    const Block source = filled(kBytes);
    for (int round = 0; round < 200; ++round)
      ASSERT_EQ(write(ends[1], source.get(), kBytes), kBytes);
  });
  char* const target = map_zeros(kBytes);
  for (int round = 0; round < 200; ++round) {
    set_under(kCap, target, ' ', kBytes);
    EXPECT_EQ(recv(ends[0], target, kBytes, MSG_WAITALL), kBytes);
    EXPECT_TRUE(is_filled(target, kBytes));
  }
  writer.join();
}

TEST_F(Capped, SignalsStillInterruptAWaitAndNoneIsLost) {
  static std::atomic<int> handled = 0;
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { ++handled; };
  sigaction(SIGRTMIN, &action, nullptr);
  std::atomic<bool> is_done = false;
  std::thread waiter([&] {
    const int events = epoll_create1(0);
    epoll_event event{};
    while (!is_done) EXPECT_TRUE(epoll_wait(events, &event, 1, 50) == 0 || errno == EINTR);
  });
  {
    const Pressure pressure;
    for (int sent = 0; sent < 2000; ++sent) {
      pthread_kill(waiter.native_handle(), SIGRTMIN);
      usleep(100);
    }
  }
  is_done = true;
  waiter.join();
  EXPECT_EQ(handled, 2000);
}

TEST_F(Capped, ThreadsCanStartAndEndMeanwhile) {
  const Pressure pressure;
  const auto counts = std::make_unique<std::array<int, 8>>();
  for (int round = 0; round < 1000; ++round) {
    std::array<std::thread, 8> threads;
    for (std::size_t index = 0; index < threads.size(); ++index)
      threads[index] = std::thread([&, index] { ++(*counts)[index]; });
    for (std::thread& thread : threads) thread.join();
  }
  EXPECT_THAT(*counts, testing::Each(1000));
}

TEST_F(Capped, NoHelperShowsToTheProgramOrOutlivesIt) {
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
  for (int round = 0; round < 20; ++round) {
    in_child([&] {
      static std::atomic<int> signals = 0;
      std::signal(SIGCHLD, [](int /*signal*/) { ++signals; });
      const Pressure pressure;
      usleep(60'000 + 1000 * round);
      EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
      EXPECT_EQ(signals, 0);
      if (round % 2 == 0 && !HasFailure()) execl("/bin/true", "true", nullptr);
      _exit(HasFailure() ? 1 : 0);
    });
    // This process's own helper is there for a moment, but an orphan would stay.
    siginfo_t child{};
    for (int tries = 0; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
         ++tries) {
      ASSERT_LT(tries, 1000) << "process " << child.si_pid << " was left behind";
      usleep(5000);
    }
  }
}

/// Random mappings and blocks, with a mark in each page, against a list of what they must hold.
void run_against_model(unsigned seed) {
  struct Region {
    bool is_block = false;
    std::uint64_t* words = nullptr;
    std::vector<std::uint64_t> marks;
  };
  const std::size_t page = getpagesize();
  const auto check = [&](const Region& region) {
    for (std::size_t at = 0; at < region.marks.size(); ++at)
      ASSERT_EQ(region.words[at * page / 8], region.marks[at]) << seed;
  };
  std::mt19937_64 random(seed);
  std::array<Region, 6> regions{{{true}, {true}}};
  for (int step = 0; step < 150 && !testing::Test::HasFailure(); ++step) {
    Region& region = regions[random() % regions.size()];
    const std::size_t old_pages = region.marks.size();
    const std::size_t from = random() % (old_pages + 1);
    const std::size_t pages = 1 + random() % (16 * kMiB / page);
    const auto choice = random() % 16;
    if (old_pages == 0 || choice < 4) {
      region.words = static_cast<std::uint64_t*>(
          region.is_block  ? std::realloc(region.words, pages * page)
          : old_pages == 0 ? map_zeros(pages * page)
                           : mremap(region.words, old_pages * page, pages * page, MREMAP_MAYMOVE));
      region.marks.resize(pages, 0);
      for (std::size_t at = old_pages; region.is_block && at < pages; ++at)
        region.words[at * page / 8] = 0;
    } else if (choice < 6 && !region.is_block) {
      const std::size_t count = random() % (old_pages - from + 1);
      ASSERT_EQ(madvise(region.words + from * page / 8, count * page, MADV_DONTNEED), 0);
      std::fill_n(region.marks.data() + from, count, 0);
    } else if (choice == 6 && step % 4 == 0) {
      in_child([&] { std::ranges::for_each(regions, check); });
    } else if (choice < 13) {
      for (std::size_t at = from / 2; at < old_pages; at += 1 + choice % 3)
        region.words[at * page / 8] = region.marks[at] = random();
    } else {
      check(region);
    }
  }
  std::ranges::for_each(regions, check);
}

TEST_F(CappedWithFiles, ManyThreadsThatRemapDiscardAndForkFindTheirBytes) {
  const unsigned first_seed =
      testing::GTEST_FLAG(shuffle) ? 8U * testing::UnitTest::GetInstance()->random_seed() : 0;
  crowd_out();
  std::array<std::thread, 6> threads;
  for (unsigned index = 0; index < threads.size(); ++index)
    threads[index] = std::thread(run_against_model, first_seed + index);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace tenure::test
