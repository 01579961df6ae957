// The thread that releases idle pages, as its host sees it. Each test has a process of its own.

#include "workspace/common/releaser.hpp"

#include <sys/mman.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"
#include "support/scratch_folder.hpp"
#include "support/workspaces.hpp"

namespace tenure::test {
namespace {

using namespace std::chrono_literals;

/// Longer than any test, so that only pressure can release a page.
constexpr std::chrono::hours kAnHour{1};

/// The thread's folder under /proc.
std::optional<std::filesystem::path> releaser_thread() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "tenure-release") return task.path();
  }
  return std::nullopt;
}

bool has_releaser() { return releaser_thread().has_value(); }

bool comes_down_to(const Workspace& workspace, std::size_t bytes) {
  return eventually([&] { return workspace.stats().resident_bytes <= bytes; });
}

TEST(Releaser, GivesIdlePagesBackAndThenEnds) {
  Workspace workspace;
  void* const large = allocate_filled(workspace, kMiB, 1);
  void* const small = allocate_filled(workspace, 4 * kKiB, 2);
  std::vector<void*> temporaries(1000);
  for (void*& block : temporaries) block = allocate_touched(workspace, 16 * kKiB);
  temporaries.push_back(allocate_touched(workspace, 40 * kMiB));
  EXPECT_FALSE(has_releaser());
  std::for_each(temporaries.begin(), temporaries.end(), deallocate);

  EXPECT_TRUE(comes_down_to(workspace, kMiB + in_whole_pages(4 * kKiB)));
  EXPECT_TRUE(eventually([] { return !has_releaser(); }));
  EXPECT_TRUE(is_filled(large, kMiB, 1));
  EXPECT_TRUE(is_filled(small, 4 * kKiB, 2));
  deallocate(large);
  deallocate(small);
}

TEST(Releaser, ForgetsAnOutlierWhileTheProgramIsBusy) {
  Workspace workspace;
  deallocate(allocate_touched(workspace, 100 * kMiB));
  EXPECT_TRUE(eventually([&] {
    deallocate(allocate_touched(workspace, 4 * kMiB));
    return workspace.stats().resident_bytes <= 10 * kMiB;
  }));
}

TEST(Releaser, IsNotStartedForPagesThatItMustLeaveAlone) {
  for (const WorkspaceConfiguration& configuration : {WorkspaceConfiguration{.keep_warm = kForEver},
                                                      mapped({}),
                                                      {.context = Context("cpu_shared")}}) {
    Workspace workspace("w", configuration);
    run_touching_cycle(workspace, 20 * kMiB);
    EXPECT_EQ(proc_value("/proc/self/status", "Threads:"), 1);
    EXPECT_EQ(workspace.stats().resident_bytes, 20 * kMiB);
  }
}

TEST(Releaser, IsNotNeededWhereNothingIsKeptWarm) {
  Workspace workspace("w", {.keep_warm = 0s});
  for (const std::size_t bytes : {100UL, 20 * kMiB}) {
    run_touching_cycle(workspace, bytes);
    EXPECT_EQ(workspace.stats().resident_bytes, 0);
  }
  EXPECT_EQ(proc_value("/proc/self/status", "Threads:"), 1);
}

TEST(Releaser, KeepWarmIsRefusedWhereItCannotHold) {
  const auto open = [](const WorkspaceConfiguration& config) { return Workspace("w", config); };
  EXPECT_ERROR(open({.keep_warm = -1s}), std::invalid_argument, "negative");
  EXPECT_ERROR(open({.keep_warm = kForEver - kForEver}), std::invalid_argument, "not a number");
  EXPECT_ERROR(open(mapped({.keep_warm = 1s})), std::invalid_argument, "trim()");
}

TEST(Releaser, TakesNoSignalAndKeepsNoDescriptorOpen) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
  Workspace workspace("w", {.keep_warm = kAnHour});
  run_touching_cycle(workspace, 20 * kMiB);
  ASSERT_TRUE(eventually(has_releaser));

  std::ifstream status(*releaser_thread() / "status");
  std::string word;
  while (status >> word && word != "SigBlk:") {
  }
  std::uint64_t blocked = 0;
  status >> std::hex >> blocked;
  for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGPROF, SIGRTMAX}) {
    EXPECT_TRUE(blocked >> (signal - 1) & 1U) << signal;
  }
  close(ends[1]);
  EXPECT_TRUE(eventually([&] { return read(ends[0], word.data(), 1) == 0; }));
  close(ends[0]);
}

TEST(Releaser, IsGoneAcrossAForkAndComesBackOnBothSides) {
  SKIP_IF_SANITIZED();
  Workspace workspace("w", {.keep_warm = 200ms});
  const auto expect_it_to_work = [&] {
    run_touching_cycle(workspace, 20 * kMiB);
    EXPECT_TRUE(comes_down_to(workspace, 0));
  };
  run_touching_cycle(workspace, 20 * kMiB);
  const pid_t child = start_child(expect_it_to_work);
  EXPECT_EQ(proc_value("/proc/self/status", "Threads:"), 1);
  expect_it_to_work();
  EXPECT_EQ(wait_for(child), 0);
}

TEST(Releaser, NeverDelaysExit) {
  SKIP_IF_SANITIZED();
  in_child([] {
    static Workspace workspace("w", {.keep_warm = kAnHour});
    run_touching_cycle(workspace, 20 * kMiB);
    ASSERT_TRUE(eventually(has_releaser));
    std::exit(0);
  });
}

TEST(Releaser, NeverOutlivesAMainThreadThatEndsAlone) {
  SKIP_IF_SANITIZED();
  const ScratchFolder folder;
  // A thread that forks is the child's main thread, and this one has no frames of the test runner's
  // to unwind.
  std::jthread([&] {
    std::fflush(nullptr);
    if (const pid_t child = fork(); child != 0) {
      EXPECT_EQ(wait_for(child), 0);
      return;
    }
    alarm(60);
    static Workspace workspace("w", {.keep_warm = kAnHour});
    run_touching_cycle(workspace, 20 * kMiB);
    std::fputs(eventually(has_releaser) ? "buffered" : "",
               std::fopen(folder.path("out").c_str(), "w"));
  }).join();
  EXPECT_EQ(folder.read("out"), "buffered");
}

TEST(Releaser, IsDoneWithoutIfItCannotBeStarted) {
  SKIP_IF_SANITIZED();
  in_child([] {
    refuse_system_call(SYS_clone, EAGAIN);
    refuse_system_call(SYS_clone3, EAGAIN);
    Workspace workspace;
    run_touching_cycle(workspace, 100 * kMiB);
    for (int cycle = 0; cycle < 17; ++cycle) run_touching_cycle(workspace, 4 * kMiB);
    EXPECT_LE(workspace.stats().resident_bytes, 10 * kMiB);
    EXPECT_FALSE(has_releaser());
  });
}

TEST(Releaser, YieldsToTheRestOfTheProcess) {
  SKIP_IF_SANITIZED();
  Workspace workspace("w", {.keep_warm = kAnHour});
  run_touching_cycle(workspace, 100 * kMiB);
  EXPECT_EQ(workspace.stats().resident_bytes, 100 * kMiB);
  const std::vector<char> other(80 * kMiB, 1);
  EXPECT_TRUE(comes_down_to(workspace, 35 * kMiB));
}

TEST(Releaser, DoesNotTakeTheFillingOfANewBlockForGrowthElsewhere) {
  SKIP_IF_SANITIZED();
  constexpr std::size_t kBytes = 64 * kMiB;
  Workspace workspace("w", {.keep_warm = kAnHour});
  deallocate(std::memset(workspace.allocate(kBytes), 1, kBytes));
  void* const on_warm_pages = workspace.allocate(kBytes);
  ASSERT_TRUE(eventually([] { return !has_releaser(); }));  // so that no poll sees the peak
  void* const on_cold_pages = std::memset(workspace.allocate(kBytes), 1, kBytes);
  deallocate(on_warm_pages);
  std::this_thread::sleep_for(200ms);
  EXPECT_EQ(workspace.stats().resident_bytes, 2 * kBytes);
  deallocate(on_cold_pages);
}

TEST(Releaser, YieldsWhenTheCgroupNearsItsLimit) {
  struct Version {
    std::string line, folder, limit, usage;
  };
  for (const Version& version :
       {Version{"0::/job\n", "sys/fs/cgroup/job/", "memory.max", "memory.current"},
        {"4:memory:/job\n", "sys/fs/cgroup/memory/job/", "memory.limit_in_bytes",
         "memory.usage_in_bytes"}}) {
    const ScratchFolder tree;
    std::filesystem::create_directories(tree.path("proc/self"));
    std::filesystem::create_directories(tree.path(version.folder));
    tree.write("proc/self/cgroup", version.line);
    tree.write(version.folder + version.limit, std::to_string(1000 * kMiB));
    tree.write(version.folder + version.usage, std::to_string(800 * kMiB));
    const std::string root = tree.path("");
    detail::Releaser::cgroup_root = root;
    {
      Workspace workspace("w", {.keep_warm = kAnHour});
      run_touching_cycle(workspace, 40 * kMiB);
      std::this_thread::sleep_for(200ms);
      EXPECT_EQ(workspace.stats().resident_bytes, 40 * kMiB);
      tree.write(version.folder + version.usage, std::to_string(950 * kMiB));
      EXPECT_TRUE(comes_down_to(workspace, 0));
    }
    EXPECT_TRUE(eventually([] { return !has_releaser(); }));
    detail::Releaser::cgroup_root = {};
  }
}

}  // namespace
}  // namespace tenure::test
