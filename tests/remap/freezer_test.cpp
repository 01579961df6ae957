#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <numeric>
#include <random>
#include <thread>

#include "remap/freeze_model.hpp"

namespace tenure::test {
namespace {

class Freezing : public testing::Test {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "ThreadSanitizer cannot follow a helper that shares a thread's storage";
#endif
  }

  static std::size_t dirty_pages(const std::byte* frame) {
    return detail::process_files.pagemap.read({detail::address_of(frame), kFrame})->dirty.count();
  }

  FreezeRig rig;
};

TEST_F(Freezing, TakesAllDirtyMemoryAndKeepsItsBytes) {
  std::byte* const memory = rig.map(0, 10 * kFrame);
  mark(memory, 10 * kFrame, 1);
  EXPECT_EQ(rig.freeze(), 10 * kFrame);
  EXPECT_EQ(dirty_pages(memory), 0U);
  EXPECT_TRUE(has_mark(memory, 10 * kFrame, 1));
}

TEST_F(Freezing, WritesAgainOnlyWhatHasChanged) {
  std::byte* const memory = rig.map(0, 10 * kFrame);
  mark(memory, 10 * kFrame, 1);
  rig.freeze();
  EXPECT_TRUE(has_mark(memory, 10 * kFrame, 1));
  memory[kFrame + 100] = std::byte{1};
  rig.freeze();
  EXPECT_EQ(rig.freezer.written_bytes(), 10 * kFrame + detail::kernel_page_bytes());
  EXPECT_EQ(memory[kFrame + 100], std::byte{1});
}

TEST_F(Freezing, UntouchedMemoryAndZerosTakeNoRoom) {
  std::byte* const memory = rig.map(0, 100 * kFrame);
  std::memset(memory, 0, 10 * kFrame);
  for (std::size_t frame = 50; frame < 60; ++frame) memory[frame * kFrame] = std::byte{1};
  rig.freeze();
  EXPECT_EQ(dirty_pages(memory), 0U);
  EXPECT_LT(rig.disk.store.stored_bytes(), kFrame);
}

TEST_F(Freezing, NewMemoryAtAnOldAddressShowsNothingOfTheOld) {
  mark(rig.map(0, kFrame), kFrame, 1);
  rig.freeze();
  std::byte* const memory = rig.map(0, kFrame);
  mark(memory, kFrame / 2, 2);
  rig.freeze();
  EXPECT_TRUE(has_mark(memory, kFrame / 2, 2));
  EXPECT_TRUE(has_mark(memory + kFrame / 2, kFrame / 2, 0));
}

TEST_F(Freezing, LeavesHeldAndLockedPagesAndTakesTheirNeighbours) {
  const std::size_t page = detail::kernel_page_bytes();
  std::byte* const memory = rig.map(0, kFrame);
  mark(memory, kFrame, 1);
  rig.held.push_back({detail::address_of(memory) + 3 * page + 1, page});
  ASSERT_EQ(syscall(SYS_mlock, memory + 9 * page, page), 0);
  rig.freeze();
  EXPECT_EQ(dirty_pages(memory), 3U);
}

// The kernel shows a guard as it shows a page that it is moving or has swapped out, which it can
// begin to do at any time.
TEST_F(Freezing, LeavesAFrameOfWhichTheKernelTakesAPageMeanwhile) {
  constexpr int kInstallGuard = 102;  // from Linux 6.13 on
  std::byte* const memory = rig.map(0, kFrame);
  const detail::Extent page{detail::address_of(memory), detail::kernel_page_bytes()};
  if (!detail::advise(page, kInstallGuard))
    GTEST_SKIP() << "this kernel has no guard pages; the container case `swapping` covers it";
  mark(rig.map(0, kFrame), kFrame, 1);
  rig.disk.on_reserve = [&] { detail::advise(page, kInstallGuard); };
  EXPECT_EQ(rig.freeze(), 0U);
  EXPECT_FALSE(detail::has_frozen_pages({page.address, kFrame}));
}

TEST_F(Freezing, KeepsTheProtection) {
  std::byte* const memory = rig.map(0, kFrame);
  mark(memory, kFrame, 1);
  mprotect(memory, kFrame, PROT_READ);
  EXPECT_EQ(rig.freeze(), kFrame);
  std::array<detail::Mapping, 1> found;
  ASSERT_EQ(detail::process_files.maps.list({detail::address_of(memory), kFrame}, found), 1U);
  EXPECT_EQ(found[0].protection, PROT_READ);
}

TEST_F(Freezing, AWriteThatFailsLeavesTheMemoryAsItWas) {
  std::byte* const memory = rig.map(0, 4 * kFrame);
  mark(memory, 4 * kFrame, 1);
  DiskFaults::period = 1;
  EXPECT_EQ(rig.freeze(), 0U);
  EXPECT_EQ(rig.freezer.write_error(), EIO);
  DiskFaults::period = 0;
  rig.disk.disk_bytes = 6 * kFrame;
  mark(rig.map(4 * kFrame, 4 * kFrame), 4 * kFrame, 2);
  rig.freeze();
  EXPECT_EQ(rig.freezer.write_error(), EDQUOT);
  EXPECT_LE(rig.disk.store.stored_bytes(), 6 * kFrame + kFrame / 8);
  EXPECT_TRUE(has_mark(memory, 4 * kFrame, 1));
  EXPECT_TRUE(has_mark(memory + 4 * kFrame, 4 * kFrame, 2));
}

TEST_F(Freezing, DiskSpaceComesBackOnceNeitherTheProcessNorAChildMapsIt) {
  std::byte* const memory = rig.map(0, 10 * kFrame);
  mark(memory, 10 * kFrame, 1);
  rig.freeze();
  const WaitingChild child([&] { return rig.fork(); },
                           [&] { REQUIRE(has_mark(memory, 10 * kFrame, 1)); });
  rig.map(0, 10 * kFrame);
  rig.collect();
  EXPECT_GE(rig.disk.store.stored_bytes(), 10 * kFrame);
  child.release();
  rig.collect();
  EXPECT_LT(rig.disk.store.stored_bytes(), kFrame);
}

TEST_F(Freezing, ThawedMemoryIsAnonymousAgain) {
  std::byte* const memory = rig.map(0, kFrame);
  mark(memory, kFrame, 1);
  rig.freeze();
  rig.in_stop([&] { REQUIRE(rig.remap_guard.thaw({detail::address_of(memory), kFrame})); });
  EXPECT_FALSE(detail::has_frozen_pages({detail::address_of(memory), kFrame}));
  EXPECT_TRUE(has_mark(memory, kFrame, 1));
}

TEST_F(Freezing, SixteenThreadsLoseNoWrite) {
  constexpr std::size_t kWords = 4 * kFrame / sizeof(std::uint64_t);
  auto* const counters = reinterpret_cast<std::uint64_t*>(rig.map(0, 4 * kFrame));
  std::atomic<bool> is_done = false;
  std::array<std::future<std::uint64_t>, 16> writers;
  for (unsigned seed = 0; seed < writers.size(); ++seed) {
    writers[seed] = std::async(std::launch::async, [&, seed] {
      std::mt19937 random(seed);
      std::uint64_t count = 0;
      for (; !is_done; ++count) ++std::atomic_ref(counters[random() % kWords]);
      return count;
    });
  }
  while (rig.freezer.written_bytes() < 100 * kFrame) {
    rig.freeze();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // or the writers might never run
  }
  is_done = true;
  std::uint64_t made = 0;
  for (auto& writer : writers) made += writer.get();
  EXPECT_EQ(std::accumulate(counters, counters + kWords, std::uint64_t{0}), made);
}

/// GoogleTest's --gtest_random_seed and --gtest_repeat, with --gtest_shuffle, try other seeds.
void run_random_steps(FreezeRig& rig, unsigned number, bool may_fork) {
  const bool is_shuffled = testing::GTEST_FLAG(shuffle);
  std::mt19937 random(number +
                      (is_shuffled ? 8 * testing::UnitTest::GetInstance()->random_seed() : 0));
  FreezeModel model(rig, number, may_fork);
  for (int step = 0; step < 700; ++step) {
    const auto bits = random();
    model.apply({static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(bits >> 8),
                 static_cast<std::uint8_t>(bits >> 16)});
  }
  model.check_all();
}

TEST_F(Freezing, OneThreadThatForksMovesAndDiscardsFindsItsBytes) {
  for (unsigned number = 0; number < 3; ++number) run_random_steps(rig, number, /*may_fork=*/true);
  EXPECT_GT(rig.freezer.written_bytes(), 100 * kFrame);
}

TEST_F(Freezing, ManyThreadsDoToo) {
#ifdef TENURE_SANITIZED
  const bool may_fork = false;  // a sanitizer's own locks do not survive a fork among threads
#else
  const bool may_fork = true;
#endif
  std::array<std::future<void>, 5> threads;
  for (unsigned number = 0; number < threads.size(); ++number) {
    threads[number] = std::async(std::launch::async, run_random_steps, std::ref(rig), 3 + number,
                                 may_fork && number < 2);
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_GT(DiskFaults::count, 0U);
}

}  // namespace
}  // namespace tenure::test
