// Each function of the family, beside glibc's own.

#include <array>
#include <cerrno>
#include <cstdint>
#include <random>

#include "preload/early_library.hpp"
#include "preload/served.hpp"
#include "support/child.hpp"
#include "support/kernel.hpp"

// NOLINTBEGIN(readability-identifier-naming): glibc's private names, which still lead to its own
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void* __libc_pvalloc(std::size_t);
}
// NOLINTEND(readability-identifier-naming)

namespace tenure::test {
namespace {

bool is_aligned_to(const void* block, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(block) % alignment == 0;
}

/// Whether the call gave a block, and what errno was afterwards.
template <class Call>
std::pair<bool, int> outcome_of(Call call) {
  errno = EDOM;
  void* const block = call();
  const std::pair outcome(block != nullptr, errno);
  std::free(block);
  return outcome;
}

TEST(PreloadAnyMalloc, EveryFunctionServesALargeRequest) {
  void* from_posix = nullptr;
  ASSERT_EQ(posix_memalign(&from_posix, 2 * kMiB, kLarge), 0);
  const auto page_bytes = static_cast<std::size_t>(getpagesize());
  // Where a page is more than 4 KiB, a block that starts on one gets all of its last, less padding.
  const std::size_t on_a_page = page_bytes > 4 * kKiB ? kMiB + page_bytes - 64 : kLarge;
  using Made = std::pair<void*, std::size_t>;
  for (const auto& [block, alignment] :
       {Made(std::malloc(kLarge), 16), Made(std::calloc(kLarge, 1), 16),
        Made(std::realloc(nullptr, kLarge), 16), Made(reallocarray(nullptr, 1, kLarge), 16),
        Made(memalign(8192, kLarge), 8192), Made(std::aligned_alloc(64, kLarge), 64),
        Made(valloc(kLarge), page_bytes), Made(from_posix, 2 * kMiB)}) {
    EXPECT_TRUE(is_served(block, alignment >= page_bytes ? on_a_page : kLarge));
    EXPECT_TRUE(is_aligned_to(block, alignment));
    std::free(block);
  }
  void* const whole_pages = pvalloc(kLarge);
  EXPECT_EQ(malloc_usable_size(whole_pages), kMiB + page_bytes);
  std::free(whole_pages);
}

TEST(PreloadAnyMalloc, SmallRequestsAreLeftToTheNextMallocButAlignedTensorsAreNot) {
  const auto is_served_with = [](std::size_t alignment, std::size_t bytes) {
    void* const block = memalign(alignment, bytes);
    const bool was_served = is_served(block, bytes);
    EXPECT_TRUE(is_aligned_to(block, alignment));
    std::free(block);
    return was_served;
  };
  EXPECT_FALSE(is_served_with(16, 64 * kKiB - 1));
  EXPECT_TRUE(is_served_with(16, 64 * kKiB + 1));
  EXPECT_FALSE(is_served_with(64, 4 * kKiB - 1));
  EXPECT_TRUE(is_served_with(64, 4 * kKiB + 1));
}

TEST(Preload, OddSizesAndAlignmentsEndAsUnderGlibc) {
  for (const std::size_t bytes :
       {std::size_t{0}, kLarge, std::size_t{1} << 46, std::size_t{1} << 47, SIZE_MAX / 2 + 1,
        SIZE_MAX - 4096, SIZE_MAX - 63, SIZE_MAX}) {
    SCOPED_TRACE(bytes);
    EXPECT_EQ(outcome_of([&] { return std::malloc(bytes); }),
              outcome_of([&] { return __libc_malloc(bytes); }));
    EXPECT_EQ(outcome_of([&] { return std::calloc(bytes, 4); }),
              outcome_of([&] { return __libc_calloc(bytes, 4); }));
    EXPECT_EQ(outcome_of([&] { return reallocarray(nullptr, bytes, 4); }),
              outcome_of([&] { return __libc_calloc(bytes, 4); }));
    EXPECT_EQ(outcome_of([&] { return pvalloc(bytes); }),
              outcome_of([&] { return __libc_pvalloc(bytes); }));
    for (const std::size_t alignment :
         {std::size_t{0}, std::size_t{1}, std::size_t{48}, 64 * kMiB, SIZE_MAX}) {
      EXPECT_EQ(outcome_of([&] { return memalign(alignment, bytes); }),
                outcome_of([&] { return __libc_memalign(alignment, bytes); }));
    }
  }
}

TEST(Preload, PosixMemalignReportsErrorsAndLeavesItsResultAlone) {
  int untouched = 0;
  void* block = &untouched;
  for (const std::size_t alignment : {0, 1, 4, 24, 4097}) {
    EXPECT_EQ(posix_memalign(&block, alignment, kLarge), EINVAL) << alignment;
  }
  EXPECT_EQ(posix_memalign(&block, 64, SIZE_MAX / 2), ENOMEM);
  EXPECT_EQ(block, &untouched);
  ASSERT_EQ(posix_memalign(&block, 64 * kMiB, kLarge), 0);  // more than a workspace can align to
  EXPECT_TRUE(is_aligned_to(block, 64 * kMiB));
  std::free(block);
}

TEST(PreloadAnyMalloc, ReallocCarriesTheBytesAcrossTheThresholdBothWays) {
  void* block = malloc_filled(100, 1);
  std::size_t filled = 100;
  for (const std::size_t bytes : {kLarge, 9 * kMiB + 1, 70 * kKiB + 1, std::size_t{33}, kLarge}) {
    errno = EDOM;
    void* const resized = std::realloc(block, bytes);
    EXPECT_EQ(errno, EDOM);
    EXPECT_TRUE(is_filled(resized, std::min(filled, bytes), 1));
    EXPECT_EQ(is_served(resized, bytes) || is_served_and_resized(resized), bytes != 33);
    block = std::memset(resized, 1, filled = bytes);
  }
  EXPECT_EQ(std::realloc(block, 0), nullptr);  // NOLINT(bugprone-suspicious-realloc-usage)
}

TEST(Preload, AStringThatGrowsByBytesKeepsThemAndItsSizeDiesWithIt) {
  auto* text = static_cast<char*>(malloc_filled(kLarge, 1));
  std::size_t length = kLarge;
  for (; length < kLarge + 20'000; ++length) {
    void* const longer = std::realloc(text, length + 1);
    (text = static_cast<char*>(longer))[length] = 1;
  }
  EXPECT_TRUE(is_filled(text, length, 1));
  std::free(text);
  void* const shorter = std::malloc(100'001);
  ASSERT_EQ(shorter, text);
  void* const regrown = std::realloc(shorter, length);
  EXPECT_GE(malloc_usable_size(regrown), length);
  std::free(regrown);
}

TEST(Preload, AReallocThatFailsKeepsTheBlock) {
  void* const block = malloc_filled(kLarge, 1);
  for (const std::size_t bytes : {std::size_t{1} << 46, SIZE_MAX - 10}) {
    EXPECT_EQ(outcome_of([&] { return std::realloc(block, bytes); }), std::pair(false, ENOMEM));
    EXPECT_EQ(outcome_of([&] { return reallocarray(block, bytes, 4); }), std::pair(false, ENOMEM));
  }
  EXPECT_TRUE(is_filled(block, kLarge, 1));
  std::free(block);
}

TEST(Preload, FreeKeepsErrno) {
  void* const block = malloc_filled(40 * kMiB, 1);
  errno = EDOM;
  std::free(block);
  EXPECT_EQ(errno, EDOM);
}

TEST(PreloadAnyMalloc, ALargeBlockFromBeforeTheStartCanBeResizedAndFreed) {
  void* const grown = std::realloc(take_early_block(), 4 * kMiB);
  EXPECT_TRUE(is_filled(grown, 500'000, 7));
  std::free(grown);
}

TEST(Preload, AVectorLoadMayPassTheEndOfABlock) {
  for (const std::size_t bytes : {2 * kMiB, 4 * kMiB}) {
    const auto* const block = static_cast<const volatile char*>(memalign(2 * kMiB, bytes));
    [[maybe_unused]] const char beyond = block[bytes + 63];  // a fault would end the test
  }
}

TEST(Preload, ASecondFreeIsDiagnosed) {
  void* const volatile block = std::malloc(kLarge);
  std::free(block);
  EXPECT_DEATH(std::free(block), "tenure: free.*freed it already");
}

/// Blocks of all sizes go through random calls on three threads, and keep their bytes.
TEST(PreloadAnyMalloc, RandomCallsOnThreadsKeepEveryByte) {
  const auto work = [](unsigned seed) {
    struct Held {
      void* block = malloc_filled(1, 0);
      std::size_t bytes = 1;
      int byte = 0;
    };
    std::array<Held, 16> held;
    std::mt19937 random(seed);
    for (int step = 0; step < 3000; ++step) {
      auto& [block, bytes, byte] = held[random() % held.size()];
      const std::size_t wanted = 1 + random() % (kKiB << random() % 13);
      const unsigned call = random() % 3;
      ASSERT_TRUE(is_filled(block, bytes, byte));
      if (call != 0) std::free(block);
      block = call == 0   ? std::realloc(block, wanted)
              : call == 1 ? std::calloc(wanted, 1)
                          : memalign(std::size_t{16} << random() % 10, wanted);
      ASSERT_TRUE(call != 0 || is_filled(block, std::min(bytes, wanted), byte));
      ASSERT_TRUE(call != 1 || is_filled(block, wanted, 0));
      bytes = wanted;
      byte = 1 + step % 255;
      std::memset(block, byte, malloc_usable_size(block));
    }
    for (const Held& one : held) std::free(one.block);
  };
  const std::array threads{std::jthread(work, 1), std::jthread(work, 2), std::jthread(work, 3)};
}

}  // namespace
}  // namespace tenure::test
