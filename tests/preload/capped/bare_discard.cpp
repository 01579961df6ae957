// Like Go's runtime, it discards its own mapping without libc, and relies on the zeros. Its blocks
// must be paged all the same. It is a program of its own, because the cap judges by that.

#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <vector>

#include "support/kernel.hpp"
#include "support/pacing.hpp"
#include "support/require.hpp"
#include "support/without_libc.hpp"

int main() try {
  constexpr long kOwnBytes = 16L << 20;
  constexpr std::size_t kBlockBytes = std::size_t{300} << 20;
  constexpr std::size_t kCap = std::size_t{96} << 20;
  constexpr std::size_t kStepBytes = std::size_t{1} << 20;
  auto* const own = static_cast<char*>(
      mmap(nullptr, kOwnBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::fill_n(own, kOwnBytes, 1);
  std::vector<char> block;
  block.reserve(kBlockBytes);
  for (const tenure::test::Pace pace(kCap); block.size() < kBlockBytes; pace.after(kStepBytes))
    block.insert(block.end(), kStepBytes, 2);
  REQUIRE(tenure::test::peak_resident_bytes() < kBlockBytes / 2);
  REQUIRE(std::ranges::count(block, 2) == kBlockBytes);

  const auto first = reinterpret_cast<long>(own);
  REQUIRE(tenure::test::call_without_libc(SYS_madvise, {first, kOwnBytes, MADV_DONTNEED}) == 0);
  REQUIRE(std::count(own, own + kOwnBytes, 0) == kOwnBytes);
} catch (const std::exception& error) {
  std::fprintf(stderr, "bare_discard: %s\n", error.what());
  return 1;
}
