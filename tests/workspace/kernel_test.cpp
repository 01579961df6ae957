// An adaptive workspace as the kernel sees it, and under kernels that are less obliging.

#include <malloc.h>
#include <sys/syscall.h>

#include <fstream>
#include <iterator>
#include <random>
#include <thread>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

/// Returns how many pages were moved.
std::size_t expect_to_stay_at_the_floor() {
  reset_peak_resident();
  const std::size_t before = resident_bytes();
  Workspace workspace;
  for (int cycle = 0; cycle < 6; ++cycle) run_fragmenting_cycle(workspace);
  EXPECT_LE(peak_resident_bytes() - before, kFragmentingFloor * 11 / 10 + 8 * kMiB);
  workspace.trim();
  EXPECT_LE(resident_bytes(), before + 5 * kMiB);  // the code that has run is resident too
  return workspace.stats().pages_moved;
}

std::size_t heap_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

TEST(Kernel, SeesTheFloor) {
  SKIP_IF_SANITIZED();
  in_child([] { EXPECT_GT(expect_to_stay_at_the_floor(), 0); });
}

TEST(Kernel, SeesTheFloorWithoutHugePages) {
  SKIP_IF_SANITIZED();
  in_child([] {
    disable_huge_pages();
    expect_to_stay_at_the_floor();
  });
}

TEST(Kernel, SeesTheFloorWhenItRefusesMoves) {
  SKIP_IF_SANITIZED();
  for (const int error : {EINVAL, ENOMEM}) {
    in_child([&] {
      refuse_system_call(SYS_mremap, error);
      EXPECT_EQ(expect_to_stay_at_the_floor(), 0);
    });
  }
}

TEST(Kernel, SeesTheFloorUnderAnAddressLimit) {
  SKIP_IF_SANITIZED();
  in_child([] {
    set_limit(RLIMIT_AS, mapped_bytes() + 3 * kFragmentingFloor);
    expect_to_stay_at_the_floor();
    Workspace workspace;
    EXPECT_ERROR(workspace.allocate(4 * kFragmentingFloor), OutOfMemory, "ulimit -v");
    for (std::size_t size = 10; size <= 110; size += 10) run_cycle(workspace, size * kMiB);
  });
}

TEST(Kernel, GetsAddressesBackFromBetweenLiveBlocks) {
  SKIP_IF_SANITIZED();
  in_child([] {
    // The releaser may be the one to give them back, and glibc would map 64 MiB for its heap.
    mallopt(M_ARENA_MAX, 1);
    const std::size_t before = mapped_bytes();
    set_limit(RLIMIT_AS, before + 600 * kMiB);
    Workspace workspace;
    std::vector<void*> kept;
    for (int step = 1; step <= 40; ++step) {
      const Scope cycle = workspace.enter();
      void* const temporary = workspace.allocate(10 * kMiB * step);
      kept.push_back(allocate_filled(workspace, kMiB, step));
      deallocate(temporary);
    }
    workspace.trim();
    EXPECT_LE(mapped_bytes(), before + 130 * kMiB);
    for (int step = 1; step <= 40; ++step) EXPECT_TRUE(is_filled(kept[step - 1], kMiB, step));
    std::for_each(kept.begin(), kept.end(), deallocate);
    workspace.trim();
    EXPECT_LE(mapped_bytes(), before + 4 * kMiB);
  });
}

TEST(Kernel, RefusingALearntBumpBufferCostsOnlyItsMargin) {
  SKIP_IF_SANITIZED();
  in_child([] {
    set_limit(RLIMIT_AS, mapped_bytes() + 120 * kMiB);
    Workspace workspace("w", bump({.spill = SpillPolicy::Reallocate}));
    for (int cycle = 0; cycle < 3; ++cycle) run_cycle(workspace, 100 * kMiB);
    EXPECT_EQ(workspace.stats().capacity_bytes, 100 * kMiB);
  });
}

TEST(Kernel, SeesNoFaultInAWarmLoop) {
  SKIP_IF_SANITIZED();
  Workspace workspace;
  for (int cycle = 0; cycle < 8; ++cycle) run_fragmenting_cycle(workspace);
  const std::size_t committed = workspace.stats().pages_committed;
  const std::size_t faults = page_faults();
  for (int cycle = 0; cycle < 8; ++cycle) run_fragmenting_cycle(workspace);
  EXPECT_LE(page_faults() - faults, 8);
  EXPECT_EQ(workspace.stats().pages_committed, committed);
}

TEST(Kernel, KeepsMappingsToSpareInA16GiBWorkspace) {
  SKIP_IF_SANITIZED();
  const auto mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator(maps), {}, '\n');
  };
  Workspace workspace("w", {.keep_warm = kForEver});
  // Pages are moved only under blocks of a size that the program has been seen to fill.
  for (std::size_t pages = 1; pages <= 32; pages *= 2) {
    deallocate(allocate_touched(workspace, pages * 2 * kMiB));
    workspace.trim();
  }
  std::vector<void*> blocks(8192);  // never touched, so they cost no memory
  for (void*& block : blocks) block = workspace.allocate(2 * kMiB);
  // Each round leaves holes that the next round's blocks do not fit, so all their pages move.
  for (std::size_t pages = 2; pages <= 32; pages *= 2) {
    std::vector<void*> next;
    for (std::size_t i = 0; i < blocks.size(); i += 2) deallocate(blocks[i]);
    for (std::size_t i = 1; i < blocks.size(); i += 2) next.push_back(blocks[i]);
    while (workspace.stats().live_bytes < 16 * kGiB) {
      next.push_back(workspace.allocate(pages * 2 * kMiB));
    }
    blocks = next;
    EXPECT_LT(mappings(), 65530 / 2 + 1000);
  }
  EXPECT_GT(workspace.stats().pages_moved, 8192);
  for (void* const block : blocks) deallocate(block);
  workspace.trim();
  EXPECT_LT(mappings(), 1000);
}

TEST(Bookkeeping, StaysBoundedOverAMillionCyclesOrOneEndlessOne) {
  SKIP_IF_SANITIZED();
  for (const bool is_endless : {false, true}) {
    Workspace workspace;
    const Scope endless = is_endless ? workspace.enter() : Scope();
    std::mt19937 random(1);
    std::array<void*, 32> kept{};
    const std::size_t before = heap_bytes();
    for (int step = 0; step < 1'000'000; ++step) {
      const Scope cycle = workspace.enter();
      const std::size_t bytes = 1 + random() % (std::size_t{64} << random() % 14);
      deallocate(std::exchange(kept[random() % kept.size()], workspace.allocate(bytes)));
    }
    EXPECT_LE(heap_bytes(), before + 2 * kMiB);
    EXPECT_LE(workspace.stats().capacity_bytes, 32 * kMiB);
    for (void* const block : kept) deallocate(block);
  }
}

TEST(Bookkeeping, GoesWithTheBlocksThatItWasFor) {
  SKIP_IF_SANITIZED();
  Workspace workspace;
  std::vector<void*> blocks(1'000'000);
  const std::size_t before = resident_bytes();
  for (void*& block : blocks) block = workspace.allocate(64);
  std::for_each(blocks.begin(), blocks.end(), deallocate);
  workspace.trim();
  EXPECT_LE(resident_bytes(), before + 4 * kMiB);
}

TEST(Bookkeeping, TenThousandThreadsLeaveNothingBehind) {
  SKIP_IF_SANITIZED();
  Workspace workspace;
  const auto run_threads = [&](int count) {
    for (int i = 0; i < count; i += 4) {
      std::array<std::jthread, 4> threads;
      for (auto& thread : threads) thread = std::jthread([&] { run_cycle(workspace, 100); });
    }
  };
  run_threads(100);
  const std::size_t before = heap_bytes();
  run_threads(10'000);
  EXPECT_LE(heap_bytes(), before + 64 * kKiB);
  EXPECT_LE(workspace.stats().resident_bytes, 8 * kMiB);
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, 0);
}

}  // namespace
}  // namespace tenure::test
