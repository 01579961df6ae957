#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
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

TEST(PreloadSmallBlocks, ThatComeAndGoInSmallNumbersStartNoThread) {
  for (int step = 0; step < 100; ++step) std::free(leave_free_small_blocks(2 * kMiB));
  EXPECT_EQ(thread_count(), 1);
}

}  // namespace
}  // namespace tenure::test
