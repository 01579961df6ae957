#include "limit/memory_limit.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "support/child.hpp"
#include "support/scratch_folder.hpp"

namespace tenure::test {
namespace {

using detail::MemoryLimit;

constexpr std::size_t kMegabyte = 1'000'000;
constexpr detail::Seconds kNow{100};

/// A cgroup of 1,000 MB, above the process's own.
class Limits : public testing::Test {
 protected:
  Limits() {
    for (const char* const folder : {"proc/self", "sys/fs/cgroup/pod/box"})
      std::filesystem::create_directories(tree.path(folder));
    tree.write("proc/self/cgroup", "0::/pod/box\n");
    tree.write("sys/fs/cgroup/pod/box/memory.max", "max\n");
    write_figure("memory.max", 1000);
    write_figure("memory.current", 900);
    tree.write(
        "sys/fs/cgroup/pod/memory.stat",
        "anon 1\ninactive_file 200000000\nactive_file 50000000\nslab_reclaimable 50000000\n");
  }
  ~Limits() override { end_neighbour(); }

  void write_figure(const char* name, std::size_t megabytes) {
    tree.write(fmt::format("sys/fs/cgroup/pod/{}", name),
               fmt::format("{}\n", megabytes * kMegabyte));
  }

  [[nodiscard]] MemoryLimit::Settings settings(std::size_t megabytes, int job = 0) const {
    return {
        .bytes = megabytes * kMegabyte, .disk_bytes = 100, .job = 10U * test_ + job, .root = root_};
  }

  /// Of a process that has 50 MB of libraries, and 20 of shared memory, besides.
  static MemoryLimit::MemoryStatus measure(MemoryLimit& limit, std::size_t megabytes,
                                           detail::Seconds now = kNow) {
    return limit.measure({.anonymous_bytes = megabytes * kMegabyte,
                          .file_bytes = 50 * kMegabyte,
                          .shared_bytes = 20 * kMegabyte},
                         {}, now);
  }

  /// Another process, which reports once, and has 60 bytes on the disk.
  void start_neighbour(const MemoryLimit::Settings& its_settings, std::size_t megabytes) {
    std::array<int, 2> ready{};
    EXPECT_EQ(pipe(ready.data()), 0);
    neighbour_ = start_child([&] {
      MemoryLimit limit(its_settings);
      measure(limit, megabytes);
      EXPECT_TRUE(limit.allows(60, 0));
      close(ready[1]);
      pause();
    });
    close(ready[1]);
    char byte = 0;
    EXPECT_EQ(read(ready[0], &byte, 1), 0);
    close(ready[0]);
  }

  void end_neighbour() {
    if (neighbour_ == 0) return;
    kill(neighbour_, SIGKILL);
    wait_for(std::exchange(neighbour_, 0));
  }

  ScratchFolder tree;

 private:
  std::string root_ = tree.path(".");
  pid_t test_ = getpid();
  pid_t neighbour_ = 0;
};

TEST_F(Limits, AContainersOwnFiguresCountWithoutItsCaches) {
  MemoryLimit limit(settings(0));
  const MemoryLimit::MemoryStatus memory = measure(limit, 100);
  EXPECT_EQ(memory.ceiling, 1000 * kMegabyte);
  EXPECT_EQ(memory.used, 600 * kMegabyte);
  EXPECT_EQ(limit.estimate({.anonymous_bytes = 130 * kMegabyte}, kNow).used, 630 * kMegabyte);
}

TEST_F(Limits, AContainerCanBeResizedWhileItRuns) {
  MemoryLimit limit(settings(0));
  measure(limit, 100);
  write_figure("memory.max", 700);
  EXPECT_EQ(measure(limit, 100, 2 * kNow).ceiling, 700 * kMegabyte);
}

TEST_F(Limits, ASizeThatTheContainerHasNoRoomForIsTheContainers) {
  EXPECT_TRUE(MemoryLimit(settings(960)).is_of_container());
  EXPECT_FALSE(MemoryLimit(settings(900)).is_of_container());
}

TEST_F(Limits, CopiesThatOnlyAForkedChildKeepsAliveStillCount) {
  MemoryLimit limit(settings(500));
  measure(limit, 100);
  limit.note_copies(200 * kMegabyte, 200 * kMegabyte, 0);
  const std::size_t with_copies = measure(limit, 100).used;
  limit.start_child();
  EXPECT_EQ(measure(limit, 100).used, with_copies);
  limit.note_copies(0, 0, 150 * kMegabyte);
  EXPECT_EQ(measure(limit, 100).used, with_copies - 50 * kMegabyte);
}

TEST_F(Limits, ASizeIsForTheWholeJobAndCountsWhatIsSharedOnce) {
  start_neighbour(settings(500), 200);
  MemoryLimit limit(settings(500));
  const MemoryLimit::MemoryStatus memory = measure(limit, 100);
  EXPECT_EQ(memory.used, 370 * kMegabyte);
  EXPECT_EQ(memory.others.most_pageable_bytes, 250 * kMegabyte);
  end_neighbour();
  limit.ledger().review(kNow);
  EXPECT_EQ(measure(limit, 100).used, 170 * kMegabyte);
}

TEST_F(Limits, AnotherJobHasASizeOfItsOwn) {
  start_neighbour(settings(500, 1), 200);
  MemoryLimit limit(settings(500));
  EXPECT_EQ(measure(limit, 100).used, 170 * kMegabyte);
}

TEST_F(Limits, SeparateCommandsInAContainerKnowOfEachOther) {
  start_neighbour(settings(0, 1), 200);
  MemoryLimit limit(settings(0));
  EXPECT_EQ(measure(limit, 100).unpageable(), 300 * kMegabyte);
  // One that has been stopped will give nothing.
  EXPECT_EQ(measure(limit, 100, 2 * kNow).unpageable(), 500 * kMegabyte);
}

TEST_F(Limits, TheDiskIsBoundedForTheWholeJob) {
  start_neighbour(settings(500), 200);
  MemoryLimit limit(settings(500));
  EXPECT_TRUE(limit.allows(30, 10));
  EXPECT_FALSE(limit.allows(30, 11));
}

}  // namespace
}  // namespace tenure::test
