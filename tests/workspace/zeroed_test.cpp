// Zeroed blocks, and others that a program never fills.

#include "support/child.hpp"
#include "support/huge_pages.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

TEST(Zeroed, BlocksAreZeroOnUsedMemoryInEveryKindOfWorkspace) {
  for (const WorkspaceConfiguration& configuration : {WorkspaceConfiguration{},
                                                      mapped({}),
                                                      {.context = Context("cpu_shared")},
                                                      {.ram_budget = 64 * kMiB},
                                                      {.debug = DebugMode::SpillEverything},
                                                      {.debug = DebugMode::Guard},
                                                      bump(),
                                                      bump(ring(16 * kMiB))}) {
    Workspace workspace("w", configuration);
    for (const std::size_t bytes : {2UL, 5000UL, 100 * kKiB + 1, 5 * kMiB + 1}) {
      for (int step = 0; step < 4; ++step) {
        const Scope cycle = workspace.enter();
        void* const block = workspace.allocate_zeroed(bytes);
        EXPECT_TRUE(is_filled(block, bytes, 0));
        deallocate(std::memset(block, 0xff, bytes));
      }
    }
  }
}

TEST(Zeroed, SoAreThoseOnPagesThatWereMovedOrPlanned) {
  Workspace workspace;
  for (int step = 0; step < 6; ++step) {
    const Scope cycle = workspace.enter();
    void* const hole = allocate_filled(workspace, 40 * kMiB, 1);
    void* const pin = allocate_filled(workspace, 2 * kMiB, 2);
    deallocate(hole);
    void* const block = workspace.allocate_zeroed(42 * kMiB);
    EXPECT_TRUE(is_filled(block, 42 * kMiB, 0));
    deallocate(std::memset(block, 3, 42 * kMiB));
    deallocate(pin);
  }
  EXPECT_GT(workspace.stats().pages_moved, 0);
  EXPECT_GT(workspace.stats().planning.hits, 0);
}

TEST(Zeroed, BlocksCostOnlyWhatIsTouched) {
  SKIP_IF_SANITIZED();
  for (const std::size_t bytes : {32 * kKiB, kMiB, 256 * kMiB}) {
    Workspace workspace;
    const std::size_t before = resident_bytes();
    std::vector<void*> blocks(256 * kMiB / bytes);
    for (void*& block : blocks) block = workspace.allocate_zeroed(bytes);
    EXPECT_LE(resident_bytes(), before + 4 * kMiB) << bytes;
    std::for_each(blocks.begin(), blocks.end(), deallocate);
  }
}

TEST(Zeroed, BlocksThatWereNeverTouchedAreNotClearedForTheNext) {
  SKIP_IF_SANITIZED();
  Workspace workspace;
  const std::size_t before = resident_bytes();
  for (int round = 0; round < 4; ++round) {
    std::vector<void*> blocks(16);
    for (void*& block : blocks) block = workspace.allocate_zeroed(8 * kMiB);
    EXPECT_LE(resident_bytes(), before + 4 * kMiB);
    std::for_each(blocks.begin(), blocks.end(), deallocate);
  }
}

TEST(Zeroed, OrNotALoopOfPartlyFilledBlocksGetsWarm) {
  SKIP_IF_SANITIZED();
  Workspace workspace("w", {.keep_warm = kForEver});
  std::size_t faults_when_warm = 0;
  for (int step = 0; step < 8; ++step) {
    if (step == 5) faults_when_warm = page_faults();
    const Scope cycle = workspace.enter();
    const std::array blocks{allocate_filled(workspace, 40 * kMiB, 1),
                            std::memset(workspace.allocate(40 * kMiB), 1, 4 * kMiB),
                            std::memset(workspace.allocate(80 * kMiB), 1, 40 * kMiB)};
    std::for_each(blocks.begin(), blocks.end(), deallocate);
  }
  EXPECT_LE(page_faults(), faults_when_warm + 8);
}

void expect_hardly_filled_cache_to_stay_small(bool is_zeroed) {
  Workspace workspace;
  reset_peak_resident();
  const std::size_t before = resident_bytes();
  for (std::size_t step = 0; step < 20; ++step) {
    const Scope cycle = workspace.enter();
    constexpr std::size_t kBytes = 256 * kMiB;
    auto* const cache = static_cast<char*>(is_zeroed ? workspace.allocate_zeroed(kBytes)
                                                     : workspace.allocate(kBytes));
    for (std::size_t head = 0; head < kBytes; head += kMiB) cache[head + step * 4 * kKiB] = 1;
    deallocate(cache);
  }
  EXPECT_LE(peak_resident_bytes(), before + 256 * in_whole_pages(1) + 5 * kMiB);
}

TEST(Zeroed, OrNotACacheThatIsHardlyFilledStaysSmallInALoop) {
  SKIP_IF_SANITIZED();
  in_child([] {
    // On `always`, each touch brings in a whole frame, here as in a block from glibc.
    if (has_huge_frames_unasked()) disable_huge_pages();
    for (const bool is_zeroed : {false, true}) expect_hardly_filled_cache_to_stay_small(is_zeroed);
  });
}

/// Fills 64 MiB in tensors, and then touches a scratch block at a place that changes with the step.
void step_with_scratch(Workspace& workspace, std::size_t step, std::size_t scratch_bytes,
                       std::size_t touched_bytes) {
  const Scope cycle = workspace.enter();
  std::array<void*, 8> tensors{};
  for (void*& tensor : tensors) tensor = allocate_filled(workspace, 8 * kMiB, 1);
  std::for_each(tensors.begin(), tensors.end(), deallocate);
  auto* const scratch = static_cast<char*>(workspace.allocate(scratch_bytes));
  std::memset(scratch + step * 7 * touched_bytes % scratch_bytes, 1, touched_bytes);
  deallocate(scratch);
}

TEST(Scratch, ThatIsHardlyTouchedLeavesTheLoopsPagesWarm) {
  SKIP_IF_SANITIZED();
  for (const std::size_t bytes : {36 * kMiB, 512 * kMiB}) {
    Workspace workspace("w", {.keep_warm = kForEver});
    for (std::size_t step = 0; step < 12; ++step) step_with_scratch(workspace, step, bytes, 64);
    const std::size_t faults_when_warm = page_faults();
    for (std::size_t step = 12; step < 17; ++step) step_with_scratch(workspace, step, bytes, 64);
    EXPECT_LE(page_faults(), faults_when_warm + 8) << bytes;
  }
}

TEST(Scratch, DoesNotKeepWhatItAloneHasTouched) {
  SKIP_IF_SANITIZED();
  Workspace workspace("w", {.keep_warm = kForEver});
  reset_peak_resident();
  const std::size_t before = resident_bytes();
  for (std::size_t step = 0; step < 40; ++step) {
    step_with_scratch(workspace, step, 512 * kMiB, kMiB);
  }
  EXPECT_LE(peak_resident_bytes(), before + 72 * kMiB);
}

TEST(Scratch, DoesNotBorrowFramesThatOthersHardlyTouched) {
  SKIP_IF_SANITIZED();
  Workspace workspace("w", {.keep_warm = kForEver});
  const std::size_t before = resident_bytes();
  for (std::size_t step = 0; step < 40; ++step) {
    std::array<void*, 8> buffers{};
    for (void*& buffer : buffers) buffer = workspace.allocate(16 * kMiB);
    std::for_each(buffers.begin(), buffers.end(), deallocate);
    auto* const scratch = static_cast<char*>(workspace.allocate(128 * kMiB));
    std::memset(scratch + step * 3 * kMiB, 1, kMiB);
    deallocate(scratch);
  }
  EXPECT_LE(resident_bytes(), before + 8 * kMiB);
}

TEST(Scratch, GetsWarmOnceItIsFilled) {
  SKIP_IF_SANITIZED();
  constexpr std::size_t kBytes = 128 * kMiB;
  Workspace workspace("w", {.keep_warm = kForEver});
  for (std::size_t step = 0; step < 3; ++step) step_with_scratch(workspace, step, kBytes, 64);
  for (std::size_t step = 0; step < 5; ++step) step_with_scratch(workspace, 0, kBytes, kBytes);
  const std::size_t faults_when_warm = page_faults();
  for (std::size_t step = 0; step < 3; ++step) step_with_scratch(workspace, 0, kBytes, kBytes);
  // Each frame may still be made huge, for one fault.
  EXPECT_LE(page_faults(), faults_when_warm + kBytes / (2 * kMiB));
}

}  // namespace
}  // namespace tenure::test
