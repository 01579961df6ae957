// Each test needs a process of its own, as CTest gives it, because the first libc10 is for good.
// They run with and without a cap, and SUITE names which.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "preload/pytorch/libc10.hpp"
#include "support/kernel.hpp"
#include "support/pacing.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kTensorBytes = std::size_t{8} << 20;

const Libc10& stand_in_of(void* library) {
  if (library == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const Libc10*>(dlsym(library, "stand_in"));
}

const Libc10& load(const char* path, int flags = RTLD_LOCAL) {
  return stand_in_of(dlopen(path, RTLD_LAZY | flags));
}

/// Makes, fills and frees a tensor, and says whether the library `maker` allocated it.
bool is_made_by(const Libc10& maker, const Libc10& user, std::size_t bytes = kTensorBytes) {
  const std::size_t before = maker.own_blocks();
  void* const block = std::memset(user.allocate(bytes), 1, bytes);
  const bool has_made_it = maker.own_blocks() > before;
  user.free(block);
  EXPECT_EQ(maker.own_blocks(), before);
  return has_made_it;
}

bool is_served(const Libc10& c10, std::size_t bytes = kTensorBytes) {
  return !is_made_by(c10, c10, bytes);
}

TEST(SUITE, ServesTensorsAboveAPageAndHandsTheOthersBack) {
  const Libc10& c10 = load(TENURE_LIBC10);
  EXPECT_TRUE(is_served(c10));
  EXPECT_TRUE(is_served(c10, 4097));
  EXPECT_FALSE(is_served(c10, 4096));
}

TEST(SUITE, ServesALibraryThatIsOpenedForAll) {
  EXPECT_TRUE(is_served(load(TENURE_LIBC10, RTLD_GLOBAL)));
}

TEST(SUITE, AlignsTensorsAsPyTorchDoes) {
  const Libc10& c10 = load(TENURE_LIBC10);
  for (std::size_t bytes = 4100; bytes < 200'000; bytes += 4100)
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(c10.allocate(bytes)) % 64, 0U) << bytes;
  EXPECT_EQ(c10.own_blocks(), 0U);
}

TEST(SUITE, AnEmptyTensorIsNull) {
  const Libc10& c10 = load(TENURE_LIBC10);
  c10.free(nullptr);
  EXPECT_EQ(c10.allocate(0), nullptr);
}

TEST(SUITE, AFailureIsTheLibrarysOwnException) {
  const Libc10& c10 = load(TENURE_LIBC10);
  EXPECT_THROW(c10.allocate(std::size_t{1} << 60), std::length_error);
  EXPECT_THROW(c10.allocate(SIZE_MAX), std::length_error);
  EXPECT_TRUE(is_served(c10));
}

TEST(SUITE, LeavesTensorsToTheLibraryWhileAFlagIsSet) {
  const Libc10& c10 = load(TENURE_LIBC10);
  for (bool* const flag : {c10.fills_with_zeros, c10.fills_with_junk, c10.moves_to_numa_node}) {
    void* const served = c10.allocate(kTensorBytes);
    EXPECT_EQ(c10.own_blocks(), 0U);
    *flag = true;
    EXPECT_FALSE(is_served(c10));
    c10.free(served);
    *flag = false;
  }
}

TEST(SUITE, LeavesALibraryAloneThatFreesWithoutTheLoader) {
  EXPECT_FALSE(is_served(load(TENURE_LIBC10_INLINED)));
}

TEST(SUITE, TheFirstCopyStandsInForASecondEvenOnceItIsClosed) {
  void* const library = dlopen(TENURE_LIBC10, RTLD_LAZY);
  const Libc10& first = stand_in_of(library);
  const Libc10& second = load(TENURE_LIBC10_COPY);
  EXPECT_TRUE(is_made_by(first, second, 100));
  dlclose(library);
  EXPECT_TRUE(is_made_by(first, second, 100));
  EXPECT_FALSE(is_made_by(first, second));
  EXPECT_TRUE(is_served(second));
}

TEST(SUITE, LeavesTensorsToTheLibraryInAProcessThatIsNotServed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // which starts the program afresh
  setenv("LD_PRELOAD", (std::string("libjemalloc.so.2:") + std::getenv("LD_PRELOAD")).c_str(), 1);
  EXPECT_EXIT(std::exit(is_served(load(TENURE_LIBC10))), testing::ExitedWithCode(0), "");
}

TEST(SUITE, SaysSoIfThereIsNoLibrary) {
  const auto free_cpu =
      reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "_ZN3c108free_cpuEPv"));
  EXPECT_DEATH(free_cpu(nullptr), "no loaded library defines them");
}

TEST(SUITE, FreedTensorsGoBackToTheSystem) {
  const Libc10& c10 = load(TENURE_LIBC10);
  void* const block = std::memset(c10.allocate(4 * kTensorBytes), 1, 4 * kTensorBytes);
  ASSERT_EQ(c10.own_blocks(), 0U);
  const std::size_t kib_before = proc_value("/proc/self/status", "RssAnon:");
  c10.free(block);
  malloc_trim(0);
  EXPECT_LT(proc_value("/proc/self/status", "RssAnon:") + 3 * kTensorBytes / 1024, kib_before);
}

#ifdef TENURE_CAP_MIB
TEST(SUITE, PagesTensorsThatExceedTheCap) {
  constexpr std::size_t kCap = std::size_t{TENURE_CAP_MIB} << 20;
  const Libc10& c10 = load(TENURE_LIBC10);
  std::vector<char*> tensors;
  for (char mark = 0; tensors.size() * kTensorBytes < 2 * kCap; ++mark) {
    tensors.push_back(static_cast<char*>(c10.allocate(kTensorBytes)));
    set_under(kCap, tensors.back(), mark, kTensorBytes);
  }
  const Pace pace(kCap);
  char mark = 0;
  for (char* const tensor : tensors) {
    const std::vector<char> expected(kTensorBytes, mark++);
    EXPECT_EQ(std::memcmp(tensor, expected.data(), kTensorBytes), 0);
    pace.after(kTensorBytes);
    c10.free(tensor);
  }
  EXPECT_LE(peak_resident_bytes(), kCap + kCap / 4);
}
#endif

}  // namespace
}  // namespace tenure::test
