// An adaptive workspace in a process that locks its memory, or whose kernel refuses a call.

#include <sys/mman.h>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

TEST(Refusals, AMoveThatFailsHalfWayLeavesNoHoleInABlock) {
  SKIP_IF_SANITIZED();
  for (const bool is_refused : {false, true}) {
    in_child([&] {
      Workspace workspace("w", {.keep_warm = kForEver});
      void* const hole = allocate_filled(workspace, 40 * kMiB, 1);
      const void* const pin = allocate_filled(workspace, 2 * kMiB, 2);
      deallocate(hole);
      // With less than is reserved already, the kernel unmaps the target and then gives up.
      if (is_refused) set_limit(RLIMIT_AS, kGiB);
      try {
        allocate_filled(workspace, 42 * kMiB, 3);
      } catch (const OutOfMemory&) {
        set_limit(RLIMIT_AS, RLIM_INFINITY);
        allocate_filled(workspace, 42 * kMiB, 3);
      }
      EXPECT_EQ(workspace.stats().pages_moved == 0, is_refused);
      EXPECT_TRUE(is_filled(pin, 2 * kMiB, 2));
    });
  }
}

TEST(Refusals, ARefusedReleaseIsNotCounted) {
  SKIP_IF_SANITIZED();
  in_child([] {
    Workspace workspace("w", {.keep_warm = kForEver});
    void* const block = allocate_filled(workspace, 9 * kMiB, 1);
    allocate_filled(workspace, kMiB, 2);
    deallocate(block);
    refuse_system_call(SYS_madvise, EINVAL);
    refuse_system_call(SYS_mmap, EPERM);
    workspace.trim();
    EXPECT_EQ(workspace.stats().pages_released, 0);
    EXPECT_EQ(workspace.stats().resident_bytes, 10 * kMiB);
    EXPECT_TRUE(is_filled(workspace.allocate_zeroed(9 * kMiB), 9 * kMiB, 0));
  });
}

TEST(Refusals, ALockedPageDoesNotKeepItsNeighbours) {
  SKIP_IF_SANITIZED();
  Workspace workspace;
  const std::size_t before = resident_bytes();
  auto* const block = static_cast<char*>(allocate_filled(workspace, 64 * kMiB, 1));
  ASSERT_EQ(mlock(block + kMiB, 1), 0);
  deallocate(block);
  workspace.trim();
  EXPECT_EQ(workspace.stats().resident_bytes, 0);
  EXPECT_LE(resident_bytes(), before + 4 * kMiB);
}

TEST(Refusals, ABudgetHoldsWhenAllMemoryIsLocked) {
  SKIP_IF_SANITIZED();
  const auto lock_all = [] { return mlockall(MCL_CURRENT | MCL_FUTURE); };
  const auto lock_a_gibibyte = [&] {
    _exit(lock_all() != 0 ||
          mmap(nullptr, kGiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  };
  if (wait_for(start_child(lock_a_gibibyte)) != 0) {
    GTEST_SKIP() << "this user may not lock that much memory; see `ulimit -l`";
  }
  in_child([&] {
    check_call(lock_all(), "mlockall");
    const std::size_t before = resident_bytes();
    Workspace workspace("w", {.ram_budget = 64 * kMiB});
    for (std::size_t size = 40; size < 60; size += 4) {
      const Scope cycle = workspace.enter();
      void* const block = allocate_touched(workspace, size * kMiB);
      allocate_touched(workspace, 64 * kKiB);
      EXPECT_LE(resident_bytes(), before + 68 * kMiB);
      deallocate(block);
      workspace.trim();
      EXPECT_LE(resident_bytes(), before + workspace.stats().resident_bytes + 4 * kMiB);
    }
  });
}

TEST(Refusals, TrimGivesBackWhatTheLimitOnDataCounts) {
  SKIP_IF_SANITIZED();
  in_child([] {
    const auto data_bytes = [] { return kKiB * proc_value("/proc/self/status", "VmData:"); };
    const std::size_t before = data_bytes();
    set_limit(RLIMIT_DATA, before + kGiB);
    Workspace workspace;
    run_cycle(workspace, 700 * kMiB);
    EXPECT_ERROR(workspace.allocate(2 * kGiB), OutOfMemory, "ulimit -d");
    workspace.trim();
    EXPECT_LE(data_bytes(), before + 8 * kMiB);
  });
}

}  // namespace
}  // namespace tenure::test
