#include "swap/container_share.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/shm.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "device/machine.hpp"
#include "support/child.hpp"
#include "support/scratch_folder.hpp"

namespace tenure::test {
namespace {

constexpr std::size_t kMega = 1'000'000;

/// A cgroup of 1,000 MB, of which 950 are to be used.
class ContainerShares : public testing::Test {
 protected:
  ContainerShares() {
    for (const char* const folder : {"proc/self", "sys/fs/cgroup/pod/box"}) {
      std::filesystem::create_directories(tree.path(folder));
    }
    tree.write("proc/self/cgroup", "0::/pod/box\n");
    tree.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
    tree.write("sys/fs/cgroup/pod/memory.max", fmt::format("{}\n", 1000 * kMega));
  }
  ~ContainerShares() override { end_neighbour(); }

  /// In MB, for a process that has 100 besides those that it holds.
  static std::ptrdiff_t spare(detail::ContainerShare& share, std::size_t held, std::size_t wanted) {
    const detail::SwapUse use{.held_bytes = held * kMega, .live_bytes = wanted * kMega};
    return share.report(use, (100 + held) * kMega, 0).spare_bytes /
           static_cast<std::ptrdiff_t>(kMega);
  }

  /// Another command in the same container, which reports once.
  pid_t start_neighbour(std::size_t held, std::size_t wanted) {
    std::array<int, 2> ready{};
    EXPECT_EQ(pipe(ready.data()), 0);
    neighbour_ = start_child([&] {
      detail::ContainerShare share(root);
      spare(share, held, wanted);
      close(ready[1]);
      pause();
    });
    close(ready[1]);
    char byte = 0;
    EXPECT_EQ(read(ready[0], &byte, 1), 0);
    close(ready[0]);
    return neighbour_;
  }

  void end_neighbour() {
    if (neighbour_ == 0) return;
    kill(neighbour_, SIGKILL);
    wait_for(std::exchange(neighbour_, 0));
  }

  static void refresh_surely(detail::ContainerShare& share) {
    std::this_thread::sleep_for(std::chrono::milliseconds(15));
    share.refresh();
  }

  ScratchFolder tree;
  std::string root = tree.path(".");

 private:
  pid_t neighbour_ = 0;
};

TEST_F(ContainerShares, ALoneProcessGetsAllButAMargin) {
  detail::ContainerShare share(root);
  EXPECT_EQ(share.limit_bytes(), 1000 * kMega);
  EXPECT_EQ(spare(share, 300, 5000), 550);
}

TEST_F(ContainerShares, ThereIsNoLimitWhereNoCgroupHasOne) {
  tree.write("sys/fs/cgroup/pod/memory.max", "max\n");
  EXPECT_EQ(detail::ContainerShare(root).limit_bytes(), 0U);
}

TEST_F(ContainerShares, ANewcomerTakesOnlyWhatIsFree) {
  detail::ContainerShare share(root);
  start_neighbour(700, 5000);
  EXPECT_EQ(spare(share, 0, 5000), 50);
}

TEST_F(ContainerShares, OneThatHasMoreThanHalfMakesRoomForAnotherThatNeedsIt) {
  detail::ContainerShare share(root);
  start_neighbour(0, 5000);
  EXPECT_EQ(spare(share, 700, 5000), 375 - 700);
}

TEST_F(ContainerShares, OneThatNeedsLittleLeavesTheRest) {
  detail::ContainerShare share(root);
  start_neighbour(50, 50);
  EXPECT_EQ(spare(share, 0, 5000), 700);
}

TEST_F(ContainerShares, TheRoomOfAProcessThatWasKilledComesBack) {
  detail::ContainerShare share(root);
  start_neighbour(700, 5000);
  end_neighbour();
  refresh_surely(share);
  EXPECT_EQ(spare(share, 0, 5000), 850);
}

TEST_F(ContainerShares, WhatOthersUseCountsAndThePageCacheDoesNot) {
  detail::ContainerShare share(root);
  spare(share, 200, 5000);
  tree.write("sys/fs/cgroup/pod/memory.current", fmt::format("{}\n", 900 * kMega));
  tree.write("sys/fs/cgroup/pod/memory.stat",
             fmt::format("anon 1\ninactive_file {}\n", 400 * kMega));
  refresh_surely(share);
  EXPECT_EQ(spare(share, 200, 5000), 450);
}

TEST_F(ContainerShares, WhatWasInUseBeforeTheStartCountsAtOnce) {
  tree.write("sys/fs/cgroup/pod/memory.current",
             fmt::format("{}\n", 700 * kMega + detail::anonymous_resident_bytes()));
  detail::ContainerShare share(root);
  EXPECT_NEAR(spare(share, 0, 5000), 150, 5);
}

TEST_F(ContainerShares, AnotherCgroupHasATableOfItsOwn) {
  start_neighbour(700, 5000);
  tree.write("sys/fs/cgroup/pod/box/memory.max", fmt::format("{}\n", 500 * kMega));
  detail::ContainerShare share(root);
  EXPECT_EQ(spare(share, 0, 5000), 375);
}

TEST_F(ContainerShares, TheTableGoesWithItsLastProcessEvenIfThatIsKilled) {
  const auto count_segments_of = [](pid_t creator) {
    int count = 0;
    shmid_ds segment{};
    for (int index = shmctl(0, SHM_INFO, &segment); index >= 0; --index)
      count += shmctl(index, SHM_STAT, &segment) >= 0 && segment.shm_cpid == creator ? 1 : 0;
    return count;
  };
  const pid_t neighbour = start_neighbour(700, 5000);
  EXPECT_EQ(count_segments_of(neighbour), 1);
  end_neighbour();
  EXPECT_EQ(count_segments_of(neighbour), 0);
}

TEST_F(ContainerShares, OnlyOneProcessGetsToSayThatTheLimitIsTooLow) {
  detail::ContainerShare share(root);
  in_child([&] { EXPECT_TRUE(detail::ContainerShare(root).claim_note()); });
  EXPECT_FALSE(share.claim_note());
}

TEST_F(ContainerShares, FollowsALimitThatIsChanged) {
  detail::ContainerShare share(root);
  tree.write("sys/fs/cgroup/pod/memory.max", fmt::format("{}\n", 400 * kMega));
  refresh_surely(share);
  EXPECT_EQ(spare(share, 500, 5000), -220);
}

TEST_F(ContainerShares, WhatAForkedChildSharesIsCountedOnceUntilRoomIsShort) {
  detail::ContainerShare share(root);
  spare(share, 500, 500);
  in_child([&] {
    share.start_child(600 * kMega, 500 * kMega);
    EXPECT_EQ(spare(share, 500, 500), 350);
    // The cgroup has grown by more than was free, so some of it has been copied.
    tree.write("sys/fs/cgroup/pod/memory.current", fmt::format("{}\n", 1000 * kMega));
    refresh_surely(share);
    spare(share, 500, 500);
    refresh_surely(share);
    const detail::SwapUse use{.held_bytes = 500 * kMega, .live_bytes = 500 * kMega};
    EXPECT_LE(share.report(use, 600 * kMega, 0).unswappable_bytes, 500 * kMega);
  });
}

}  // namespace
}  // namespace tenure::test
