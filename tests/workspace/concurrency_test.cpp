#include <tenure/tenure.h>

#include <atomic>
#include <latch>
#include <mutex>
#include <random>
#include <thread>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

template <class Body>
void on_threads(int count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

TEST(Threads, ShareAWorkspaceAndFreeEachOthersBlocks) {
  Workspace workspace;
  std::array<std::atomic<std::size_t*>, 16> mailboxes{};
  std::atomic<int> damaged = 0;
  const auto check_and_free = [&](std::size_t* block) {
    if (block != nullptr && !is_filled(block + 1, *block, static_cast<int>(*block))) ++damaged;
    deallocate(block);
  };
  on_threads(8, [&](int index) {
    std::mt19937 random(index);
    for (int step = 0; step < 1000; ++step) {
      const Scope cycle = workspace.enter();
      const std::size_t bytes = 1 + random() % (random() % 8 == 0 ? 500'000 : 2000);
      auto* const block =
          static_cast<std::size_t*>(allocate_filled(workspace, bytes + 8, static_cast<int>(bytes)));
      *block = bytes;
      check_and_free(mailboxes[random() % mailboxes.size()].exchange(block));
      if (step % 100 == 0) workspace.trim();
      if (step % 10 == 0) (void)workspace.stats();
    }
  });
  for (auto& mailbox : mailboxes) check_and_free(mailbox);
  EXPECT_EQ(damaged, 0);
  EXPECT_EQ(workspace.stats().live_bytes, 0);
  EXPECT_EQ(workspace.stats().cycles, 8000);
}

TEST(Threads, FillTheLimitExactly) {
  constexpr std::size_t kBlocks = 4000;
  Workspace workspace("w", {.limit_bytes = kBlocks * 1000});
  std::array<std::vector<void*>, 4> taken;
  on_threads(4, [&](int index) {
    const Scope cycle = workspace.enter();
    const auto fill = [&] {
      while (true) taken[index].push_back(workspace.allocate(1000));
    };
    EXPECT_THROW(fill(), OutOfMemory);
  });
  EXPECT_EQ(taken[0].size() + taken[1].size() + taken[2].size() + taken[3].size(), kBlocks);
  EXPECT_EQ(workspace.stats().peak_live_bytes, kBlocks * 1000);
  for (const auto& blocks : taken) std::for_each(blocks.begin(), blocks.end(), deallocate);
}

TEST(Threads, ARefusedRequestNeverCountsTowardsThePeak) {
  Workspace workspace;
  on_threads(2, [&](int index) {
    for (int step = 0; step < (index == 0 ? 500 : 50'000); ++step) {
      if (index == 0) {
        EXPECT_THROW((void)workspace.allocate(30'000 * kGiB), OutOfMemory);
      } else {
        deallocate(workspace.allocate(100));
      }
    }
  });
  EXPECT_EQ(workspace.stats().peak_live_bytes, 100);
}

TEST(Threads, ShortCyclesDoNotMakeALongOneForgetItsFloor) {
  Workspace workspace("w", {.context = Context("cpu_shared")});  // which goes by cycles alone
  for (int step = 0; step < 3; ++step) {
    const Scope cycle = workspace.enter();
    deallocate(workspace.allocate(50 * kMiB));
    std::jthread([&] {
      for (int batch = 0; batch < 32; ++batch) run_cycle(workspace, kMiB);
    }).join();
  }
  EXPECT_EQ(workspace.stats().pages_released, 0);
}

TEST(Threads, AScopeThatNeverClosesDoesNotKeepAnOutlierForEver) {
  Workspace workspace;
  const Scope endless = workspace.enter();
  std::jthread([&] {
    run_cycle(workspace, 200 * kMiB);
    for (int request = 0; request < 1100; ++request) run_cycle(workspace, kMiB);
  }).join();
  EXPECT_LE(workspace.stats().resident_bytes, 6 * kMiB);
}

TEST(Threads, FreeWhileTheWorkspaceIsDestroyed) {
  for (int round = 0; round < 200; ++round) {
    auto workspace = std::make_unique<Workspace>();
    const std::array blocks{workspace->allocate(100), workspace->allocate(kMiB)};
    std::latch start(3);
    on_threads(3, [&](int index) {
      start.arrive_and_wait();
      index == 2 ? workspace.reset() : deallocate(blocks[index]);
    });
    ASSERT_FALSE(owns(blocks[0]));
  }
}

TEST(Threads, AllocateForAFrameworkWhileTheWorkspaceIsDestroyed) {
  for (int round = 0; round < 200; ++round) {
    auto workspace = std::make_unique<Workspace>();
    const Scope cycle = workspace->enter();
    const std::jthread destroyer([&] { workspace.reset(); });
    for (int request = 0; request < 20; ++request) {
      void* block = nullptr;
      ASSERT_EQ(tenure_allocate_current(100, &block), TENURE_OK);
      ASSERT_EQ(block_size(block), 100);
      deallocate(block);
    }
  }
}

TEST(Threads, ContendForLargeBlocksAndStillFillTheLimitExactly) {
  constexpr std::size_t kBytes = 100'000;
  constexpr std::size_t kBlocks = 1000;
  Workspace workspace("w", {.limit_bytes = kBlocks * kBytes});
  std::atomic<std::size_t> served = 0;
  std::latch warm(16);
  std::latch full(16);
  on_threads(16, [&](int /*index*/) {
    for (int step = 0; step < 5000; ++step) deallocate(workspace.allocate(kBytes));
    warm.arrive_and_wait();
    std::vector<void*> taken;
    const auto fill = [&] {
      while (true) taken.push_back(workspace.allocate(kBytes));
    };
    EXPECT_THROW(fill(), OutOfMemory);
    served += taken.size();
    full.arrive_and_wait();
    std::for_each(taken.begin(), taken.end(), deallocate);
  });
  EXPECT_EQ(served, kBlocks);
  EXPECT_EQ(workspace.stats().live_bytes, 0);
}

TEST(Threads, ContendWhileOneAsksForNearlyAFrameAtAnAlignment) {
  Workspace workspace;
  void* const small = workspace.allocate(64);  // which leaves a misaligned span that would fit
  on_threads(4, [&](int index) {
    for (int step = 0; step < 20'000; ++step) {
      deallocate(index == 0 ? workspace.allocate(2 * kMiB - kKiB, 4 * kKiB)
                            : workspace.allocate(3 * kMiB));
    }
  });
  EXPECT_LE(workspace.stats().capacity_bytes, 64 * kMiB);
  deallocate(small);
}

TEST(Fork, UnderLoadNeverDeadlocks) {
  SKIP_IF_SANITIZED();
  Workspace workspace;
  Workspace guarded("guarded", {.debug = DebugMode::Guard});
  Workspace paged("paged", {.ram_budget = 32 * kMiB, .directory = "/var/tmp"});
  const auto work = [&] {
    run_cycle(guarded, 100);
    PagedBlock saved(allocate_filled(paged, 64 * kKiB, 5));
    saved.stash();
    EXPECT_TRUE(is_filled(saved.fetch(), 64 * kKiB, 5));
    const Scope cycle = workspace.enter();
    deallocate(workspace.allocate(3 * kMiB));
    Workspace spilling("spilling", bump());
    WITHIN(spilling.enter(), counting({7}).leverage().transpose());
    workspace.trim();
  };
  const auto loop = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  };
  const std::jthread one(loop);
  const std::jthread two(loop);
  for (int child = 0; child < 100; ++child) in_child(work);
}

std::mutex hosts_lock;
const int hosts_fork_handlers = pthread_atfork(
    [] { hosts_lock.lock(); }, [] { hosts_lock.unlock(); }, [] { hosts_lock.unlock(); });

TEST(Fork, NeverDeadlocksAgainstTheProgramsOwnHandlers) {
  SKIP_IF_SANITIZED();
  ASSERT_EQ(hosts_fork_handlers, 0);
  Workspace workspace;
  const std::jthread worker([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::yield();
      const std::lock_guard guard(hosts_lock);
      run_cycle(workspace, 100);
    }
  });
  for (int child = 0; child < 100; ++child) in_child([] {});
}

TEST(Fork, TheChildHasASnapshotOfRam) {
  Workspace workspace;
  void* const block = allocate_filled(workspace, kMiB, 1);
  in_child([&] {
    EXPECT_TRUE(is_filled(block, kMiB, 1));
    deallocate(block);
    EXPECT_EQ(allocate_filled(workspace, kMiB, 2), block);
  });
  EXPECT_TRUE(is_filled(block, kMiB, 1));
  deallocate(block);
}

TEST(Fork, TheChildNeverHandsOutOrDiscardsWhatItsParentSees) {
  const Context shared("cpu_shared");
  for (const WorkspaceConfiguration& configuration :
       {mapped({}),
        {.context = shared},
        mapped(bump(fixed(8 * kMiB))),
        mapped(bump(ring(8 * kMiB))),
        {.placement = fixed(8 * kMiB), .context = shared}}) {
    auto workspace = std::make_unique<Workspace>("w", configuration);
    Scope cycle = workspace->enter();
    void* const block = allocate_filled(*workspace, 3 * kMiB, 1);
    in_child([&] {
      deallocate(block);
      allocate_filled(*workspace, 3 * kMiB, 2);
      cycle.close();
      workspace->trim();
      WITHIN(workspace->enter(), allocate_filled(*workspace, 8 * kMiB, 2));
      workspace.reset();
    });
    EXPECT_TRUE(is_filled(block, 3 * kMiB, 1));
    void* const next = workspace->allocate(3 * kMiB);
    EXPECT_TRUE(is_filled(next, 3 * kMiB, 0));
    deallocate(block);
    deallocate(next);
  }
}

TEST(Fork, SharedBlocksStayShared) {
  Workspace workspace("w", {.context = Context("cpu_shared")});
  const Array in_workspace = WITHIN(workspace.enter(), counting({1}));
  const Array outside = Context("cpu_shared").with_scope([] { return counting({1}); });
  in_child([&] { in_workspace.at<double>({0}) = outside.at<double>({0}) = 9; });
  EXPECT_EQ(in_workspace.at<double>({0}), 9);
  EXPECT_EQ(outside.at<double>({0}), 9);
}

TEST(Fork, TheChildMayEnterABumpWorkspaceThatALostThreadHadOpen) {
  Workspace workspace("w", bump(fixed(kKiB)));
  std::latch entered(1);
  std::latch forked(1);
  const std::jthread holder([&] {
    const Scope cycle = workspace.enter();
    entered.count_down();
    forked.wait();
  });
  entered.wait();
  in_child([&] { run_cycle(workspace, 16); });
  forked.count_down();
}

}  // namespace
}  // namespace tenure::test
