#include <gtest/gtest.h>
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <barrier>
#include <span>
#include <thread>
#include <vector>

#include "preload/served.hpp"
#include "support/child.hpp"
#include "support/kernel.hpp"

namespace tenure::test {
namespace {

/// Makes so many bytes of small blocks and frees them, but for the last, which pins the heap's top.
/// No request is large.
void* leave_free_small_blocks(std::size_t bytes) {
  struct Link {
    Link* next;
  };
  Link* first = nullptr;
  for (std::size_t made = 0; made < bytes; made += 4000)
    first = new (malloc_filled(4000, 1)) Link{first};
  while (first->next != nullptr) std::free(std::exchange(first->next, first->next->next));
  return first;
}

bool comes_down_to(std::size_t bytes) {
  for (int wait = 0; wait < 3000 && resident_bytes() > bytes; ++wait) usleep(10'000);
  return resident_bytes() <= bytes;
}

TEST(PreloadSmallBlocks, GoBackOnceTheProcessRestsAndItsThreadThenEnds) {
  const std::size_t before = resident_bytes();
  std::array<void*, 4> kept{};
  std::array<std::thread, kept.size()> threads;
  for (std::size_t index = 0; index < kept.size(); ++index)
    threads[index] = std::thread([&, index] { kept[index] = leave_free_small_blocks(50 * kMiB); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(comes_down_to(before + 12 * kMiB));
  for (int wait = 0; wait < 3000 && thread_count() > 1; ++wait) usleep(10'000);
  EXPECT_EQ(thread_count(), 1);
  for (void* const block : kept) std::free(block);
}

TEST(PreloadSmallBlocks, GoBackAfterAPeakAlsoIfTheProcessNeverRests) {
  const std::size_t before = resident_bytes();
  void* const kept = leave_free_small_blocks(60 * kMiB);
  alarm(120);
  while (resident_bytes() > before + 12 * kMiB) std::free(leave_free_small_blocks(kMiB));
  EXPECT_GT(peak_resident_bytes(), before + 50 * kMiB);
  std::free(kept);
}

TEST(PreloadSmallBlocks, GoBackFromTheTopsOfTheHeapsOfThreadsThatSleep) {
  std::free(std::malloc(30 * kMiB));  // glibc then keeps 60 MiB at each top
  const std::size_t before = resident_bytes();
  std::array<std::thread, 4> threads;
  std::barrier together(threads.size() + 1);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      std::free(leave_free_small_blocks(30 * kMiB));
      together.arrive_and_wait();
      together.arrive_and_wait();
    });
  }
  together.arrive_and_wait();
  EXPECT_TRUE(comes_down_to(before + 12 * kMiB));
  together.arrive_and_wait();
  for (std::thread& thread : threads) thread.join();
}

TEST(PreloadSmallBlocks, GoBackAtEachFork) {
  const std::size_t before = resident_bytes();
  for (int burst = 0; burst < 3; ++burst) {
    malloc_filled(4000, 1);
    leave_free_small_blocks(60 * kMiB);
    in_child([] {});
    EXPECT_LT(resident_bytes(), before + 12 * kMiB);
  }
}

TEST(PreloadSmallBlocks, GoBackIfEachIsFreedByAThreadThatThenEnds) {
  const std::size_t before = resident_bytes();
  std::vector<void*> blocks(1000);
  for (void*& block : blocks) block = malloc_filled(40'000, 1);
  for (void* const block : std::span(blocks).first(999)) std::thread(std::free, block).join();
  EXPECT_TRUE(comes_down_to(before + 12 * kMiB));
  std::free(blocks.back());
}

TEST(PreloadSmallBlocks, KeepTheThresholdThatTheProgramHasSet) {
  mallopt(M_TRIM_THRESHOLD, 1 << 20);
  std::free(std::malloc(30 * kMiB));
  const std::size_t before = resident_bytes();
  std::free(leave_free_small_blocks(6 * kMiB));
  EXPECT_LT(resident_bytes(), before + 3 * kMiB);
}

TEST(PreloadSmallBlocks, ThatComeAndGoInSmallNumbersStartNoThread) {
  for (int step = 0; step < 100; ++step) std::free(leave_free_small_blocks(2 * kMiB));
  EXPECT_EQ(thread_count(), 1);
}

}  // namespace
}  // namespace tenure::test
