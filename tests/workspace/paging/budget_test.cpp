// What a budget promises while nothing goes wrong.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <tenure/tenure.h>

#include <optional>
#include <random>
#include <thread>

#include "support.hpp"
#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/kernel.hpp"

namespace tenure::test {
namespace {

TEST(Budget, HoldsByTheKernelsCountFromTheFirstCycleOn) {
  SKIP_IF_SANITIZED();
  Workspace ws("paged", budget(32 * kMiB));
  reset_peak_resident();
  const std::size_t before = resident_bytes();
  for (int step = 0; step < 3; ++step) run_step(ws, 40, 3 * kMiB + 1);
  EXPECT_LE(peak_resident_bytes() - before, 33 * kMiB);
  EXPECT_EQ(ws.stats().peak_live_bytes, 40 * (3 * kMiB + 1));
}

TEST(Budget, LeavesNothingInThePageCache) {
  Workspace ws("paged", budget(8 * kMiB));
  const std::vector<Stashed> saved = run_forward(ws, 12, 2 * kMiB);
  constexpr std::size_t kBytes = 8 * kMiB;
  const int file = open(page_file().c_str(), O_RDONLY);
  void* const view = mmap(nullptr, kBytes, PROT_READ, MAP_SHARED, file, 0);
  std::vector<unsigned char> cached(kBytes / static_cast<std::size_t>(getpagesize()));
  ASSERT_EQ(mincore(view, kBytes, cached.data()), 0);
  EXPECT_EQ(std::count(cached.begin(), cached.end(), 1), 0);
  munmap(view, kBytes);
  close(file);
}

TEST(Budget, TouchesNoDiskWhenEverythingFits) {
  Workspace ws("paged", budget(32 * kMiB));
  for (int step = 0; step < 3; ++step) run_step(ws, 16, 2 * kMiB);
  EXPECT_EQ(ws.stats().paging.written_bytes, 0);
  EXPECT_EQ(std::filesystem::file_size(page_file()), 0);
}

TEST(Budget, StopsWritingOnceTheLoopFitsAgain) {
  Workspace ws("paged", budget(32 * kMiB));
  run_step(ws, 20, 2 * kMiB);
  run_step(ws, 10, 2 * kMiB);
  const std::size_t written = ws.stats().paging.written_bytes;
  run_step(ws, 10, 2 * kMiB);
  EXPECT_EQ(ws.stats().paging.written_bytes, written);
}

TEST(Budget, StopsWritingWithinAnEndlessCycleToo) {
  Workspace ws("paged", budget(32 * kMiB));
  const Scope endless = ws.enter();
  run_step(ws, 20, 2 * kMiB);
  const std::size_t written = ws.stats().paging.written_bytes;
  for (int step = 0; step < 10; ++step) run_step(ws, 15, 2 * kMiB);
  EXPECT_EQ(ws.stats().paging.written_bytes, written);
}

TEST(Budget, GivesTheDiskBackAfterSixteenCyclesThatFit) {
  Workspace ws("paged", budget(8 * kMiB));
  run_step(ws, 10, 2 * kMiB);
  for (int step = 0; step < 15; ++step) run_cycle(ws, kMiB);
  EXPECT_GE(disk_bytes(), 12 * kMiB);
  run_cycle(ws, kMiB);
  EXPECT_LT(disk_bytes(), 64 * kKiB);
}

TEST(Budget, OneBlockOnDiskKeepsOnlyItsOwnSpace) {
  Workspace ws("paged", budget(8 * kMiB));
  std::optional<Stashed> kept(std::in_place, ws, 64 * kKiB, 7);
  WITHIN(ws.enter(), run_forward(ws, 20, 2 * kMiB));
  ws.trim();
  EXPECT_LT(disk_bytes(), 256 * kKiB);
  EXPECT_TRUE(kept->comes_back_whole());
}

TEST(Budget, GivesTheDiskBackAfterTheSixteenthCycleToo) {
  Workspace ws("paged", budget(8 * kMiB));
  std::vector<Stashed> saved = WITHIN(ws.enter(), run_forward(ws, 10, 2 * kMiB));
  for (int step = 0; step < 20; ++step) (void)ws.enter();
  EXPECT_GE(disk_bytes(), 12 * kMiB);
  saved.clear();
  (void)ws.enter();
  EXPECT_LT(disk_bytes(), 64 * kKiB);
}

TEST(Budget, ADestroyedWorkspaceKeepsNothingThatIsFreedLater) {
  SKIP_IF_SANITIZED();
  std::optional<Workspace> ws(std::in_place, "paged", budget(64 * kMiB));
  const Stashed last(*ws, 64 * kKiB, 7);
  std::vector<Stashed> saved = run_forward(*ws, 24, 4 * kMiB);
  ws.reset();
  const std::size_t before = resident_bytes();
  saved.clear();
  EXPECT_LE(resident_bytes() + 50 * kMiB, before);
  EXPECT_LT(disk_bytes(), 256 * kKiB);
  EXPECT_TRUE(last.comes_back_whole());
}

TEST(Budget, IsNotUsedUpByThePagesAroundKeptBlocks) {
  Workspace ws("paged", budget(16 * kMiB));
  const Scope cycle = ws.enter();
  std::vector<void*> outputs;
  std::vector<Stashed> saved;
  for (int step = 0; step < 64; ++step) {
    saved.emplace_back(ws, 2 * kMiB - 64 * kKiB, step);
    outputs.push_back(allocate_filled(ws, 64 * kKiB, step));
  }
  EXPECT_LE(ws.stats().resident_bytes, 16 * kMiB);
  run_backward(saved);
  for (int step = 0; step < 64; ++step) EXPECT_TRUE(is_filled(outputs[step], 64 * kKiB, step));
  std::for_each(outputs.begin(), outputs.end(), deallocate);
}

TEST(Budget, PagesOnlyTheExcessAndReusesWarmPages) {
  WorkspaceConfiguration configuration = budget(32 * kMiB);
  configuration.keep_warm = kForEver;
  Workspace ws("paged", configuration);
  for (int step = 0; step < 2; ++step) run_step(ws, 20, 2 * kMiB);  // the second makes pages huge
  const WorkspaceStats before = ws.stats();
  run_step(ws, 20, 2 * kMiB);
  const WorkspaceStats after = ws.stats();
  EXPECT_EQ(after.paging.written_bytes - before.paging.written_bytes, 8 * kMiB);
  EXPECT_EQ(after.paging.read_bytes - before.paging.read_bytes, 8 * kMiB);
  EXPECT_EQ(after.pages_committed, before.pages_committed);
}

TEST(Budget, LearnsToPageWhatIsNeededLast) {
  Workspace ws("paged", budget(16 * kMiB));
  std::size_t read_in_last_cycle = 0;
  for (int step = 0; step < 3; ++step) {
    const std::size_t before = ws.stats().paging.read_bytes;
    const Scope cycle = ws.enter();
    std::vector<Stashed> saved = run_forward(ws, 8, 2 * kMiB);
    deallocate(ws.allocate(4 * kMiB));
    // In the order of stashing, against the first guess. No block is freed in time to help.
    EXPECT_TRUE(saved[0].comes_back_whole());
    EXPECT_TRUE(saved[1].comes_back_whole());
    read_in_last_cycle = ws.stats().paging.read_bytes - before;
  }
  EXPECT_EQ(read_in_last_cycle, 0);
}

TEST(Budget, WritesBehindAndReadsAheadOfAKnownCycle) {
  Workspace ws("paged", budget(32 * kMiB));
  run_step(ws, 20, 2 * kMiB);
  const PagingStats before = ws.stats().paging;

  const Scope cycle = ws.enter();
  std::vector<Stashed> saved = run_forward(ws, 4, 2 * kMiB);
  EXPECT_TRUE(eventually(
      [&] { return ws.stats().paging.written_bytes - before.written_bytes == 8 * kMiB; }));
  while (saved.size() < 20) saved.emplace_back(ws, 2 * kMiB, 7);
  for (; saved.size() > 8; saved.pop_back()) EXPECT_TRUE(saved.back().comes_back_whole());
  EXPECT_TRUE(
      eventually([&] { return ws.stats().paging.read_bytes - before.read_bytes == 8 * kMiB; }));
  run_backward(saved);
}

TEST(Budget, PagedBytesCountTowardsTheLimit) {
  WorkspaceConfiguration configuration = budget(8 * kMiB);
  configuration.limit_bytes = 20 * kMiB;
  Workspace ws("paged", configuration);
  std::vector<Stashed> saved = run_forward(ws, 10, 2 * kMiB);
  EXPECT_EQ(ws.stats().paging.on_disk_bytes, 12 * kMiB);
  EXPECT_ERROR(ws.allocate(1), OutOfMemory, "limit");
  run_backward(saved);
}

TEST(Budget, TheFileIsPrivateNamelessAndEmptiedByTrim) {
  Workspace ws("paged", budget(8 * kMiB));
  run_step(ws, 10, 2 * kMiB);
  struct stat status {};
  ASSERT_EQ(stat(page_file().c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600);
  EXPECT_EQ(status.st_nlink, 0);
  EXPECT_GE(disk_bytes(), 12 * kMiB);

  ws.trim();
  EXPECT_LT(disk_bytes(), 64 * kKiB);
  run_step(ws, 10, 2 * kMiB);
}

TEST(PagedBlock, StaysInRamWhileAnyUserIsLeft) {
  Workspace ws("paged", budget(8 * kMiB));
  const Stashed shared(ws, 2 * kMiB, 9);
  void* const address = shared->fetch();
  EXPECT_EQ(shared->fetch(), address);
  shared->stash();
  run_step(ws, 10, 2 * kMiB);
  EXPECT_TRUE(is_filled(address, 2 * kMiB, 9));
}

TEST(PagedBlock, KeepsWhatWasWrittenBetweenTwoStashes) {
  Workspace ws("paged", budget(8 * kMiB));
  const Stashed block(ws, 2 * kMiB, 1);
  deallocate(ws.allocate(8 * kMiB));
  std::memset(block->fetch(), 2, 2 * kMiB);
  block->stash();
  deallocate(allocate_filled(ws, 8 * kMiB, 3));
  EXPECT_TRUE(is_filled(block->fetch(), 2 * kMiB, 2));
}

TEST(PagedBlock, OutlivesItsWorkspaceAndTakesTheFileWithIt) {
  std::optional<Workspace> ws(std::in_place, "paged", budget(8 * kMiB));
  std::vector<Stashed> saved = run_forward(*ws, 10, 2 * kMiB);
  ws.reset();
  run_backward(saved);
  EXPECT_THROW(page_file(), std::runtime_error);
}

TEST(PagedBlock, IsAPlainOwnerWhereNothingCanBePaged) {
  Workspace plain;
  Workspace paged("paged", budget(8 * kMiB));
  for (const auto& [ws, bytes] : {std::pair(&plain, kMiB), std::pair(&paged, 64 * kKiB - 1)}) {
    void* const address = ws->allocate(bytes);
    EXPECT_FALSE(PagedBlock::can_page(address));
    std::optional<PagedBlock> block(address);
    block->stash();
    EXPECT_EQ(block->fetch(), address);
    block.reset();
    EXPECT_EQ(ws->stats().live_bytes, 0);
  }
}

TEST(PagedBlock, WorksThroughTheCInterface) {
  Workspace ws("paged", budget(8 * kMiB));
  tenure_paged_block* paged = nullptr;
  ASSERT_EQ(tenure_paged_block_create(allocate_filled(ws, 4 * kMiB, 5), &paged), TENURE_OK);
  ASSERT_EQ(tenure_stash(paged), TENURE_OK);
  void* block = nullptr;
  void* const crowd = ws.allocate(8 * kMiB);
  EXPECT_EQ(tenure_fetch(paged, &block), TENURE_OUT_OF_MEMORY);
  deallocate(crowd);
  ASSERT_EQ(tenure_fetch(paged, &block), TENURE_OK);
  EXPECT_TRUE(is_filled(block, 4 * kMiB, 5));
  tenure_paged_block_destroy(paged);
  EXPECT_EQ(ws.stats().live_bytes, 0);
}

TEST(Budget, ThreadsShareIt) {
  Workspace ws("paged", budget(32 * kMiB));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int step = 0; step < 4; ++step) run_step(ws, 40, kMiB + 100);
    });
  }
  threads.clear();
  EXPECT_LE(ws.stats().resident_bytes, 32 * kMiB);
  EXPECT_EQ(ws.stats().live_bytes, 0);
}

/// One random cycle. Blocks that it does not free stay in `saved`.
void shuffle_blocks(Workspace& ws, std::vector<Stashed>& saved, unsigned seed) {
  std::mt19937 random(seed);
  const Scope cycle = ws.enter();
  for (int move = 0; move < 60; ++move) {
    const std::size_t bytes = 32 * kKiB + random() % (2 * kMiB);
    const std::size_t choice = random();
    const unsigned kind = saved.empty() ? 0 : random() % 8;
    const auto chosen = [&] { return saved.begin() + std::ptrdiff_t(choice % saved.size()); };
    if (kind < 3) {
      saved.emplace_back(ws, bytes, static_cast<int>(choice % 256));
    } else if (kind == 3) {
      deallocate(allocate_filled(ws, 2 * bytes, 0));
    } else if (kind == 4) {
      saved.erase(chosen());
    } else {
      ASSERT_TRUE(chosen()->comes_back_whole()) << "seed " << seed;
      kind == 5 ? (void)saved.erase(chosen()) : (*chosen())->stash();
    }
    ASSERT_LE(ws.stats().resident_bytes, ws.configuration().ram_budget) << "seed " << seed;
  }
}

TEST(Budget, AnyOrderOfUseKeepsTheBytesAndTheBudget) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    Workspace ws("paged", budget((10 + seed / 2) * kMiB));
    std::vector<Stashed> saved;
    // Cycles that repeat, so that predictions are made, and others, so that they are wrong.
    for (const unsigned variant : {0, 0, 0, 1, 1, 0}) {
      shuffle_blocks(ws, saved, 2 * seed + variant);
      if (seed % 2 == 0) run_backward(saved);
    }
    run_backward(saved);
    EXPECT_GT(ws.stats().paging.read_bytes, 0);
    EXPECT_EQ(ws.stats().live_bytes + ws.stats().paging.on_disk_bytes, 0);
  }
}

}  // namespace
}  // namespace tenure::test
