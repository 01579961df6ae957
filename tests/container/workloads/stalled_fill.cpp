// Fills a block, while for a moment Tenure's thread has no core, as on a busy host that runs only
// one of a guest's two. It needs root, and exits with 1 after a wrong byte or a failed call.
// Usage: container_stalled_fill MIB_BEFORE_THE_STALL MIB_AFTER_IT

#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <future>
#include <string>

#include "container/workloads/numbered_pages.hpp"
#include "support/require.hpp"

namespace tenure::test {
namespace {

constexpr int kRunningCore = 0;
constexpr int kStalledCore = 1;
constexpr std::chrono::milliseconds kStall{90};

void pin(pid_t thread, int core) {
  cpu_set_t cores{};
  CPU_SET(core, &cores);
  REQUIRE(sched_setaffinity(thread, sizeof cores, &cores) == 0);
}

pid_t find_watcher() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "tenure-cap") return std::stoi(task.path().filename());
  }
  throw std::runtime_error("nothing watches the process");
}

void stall_once_begun(const std::atomic<bool>& has_begun) {
  const sched_param priority{.sched_priority = 1};
  pin(0, kStalledCore);
  REQUIRE(sched_setscheduler(0, SCHED_FIFO, &priority) == 0);
  has_begun.wait(false);
  const auto end = std::chrono::steady_clock::now() + kStall;
  while (std::chrono::steady_clock::now() < end) {
  }
}

void fill(std::size_t bytes_before, std::size_t bytes_after) {
  auto* const start = static_cast<std::byte*>(std::malloc(bytes_before + bytes_after));
  NumberedPages before(start, bytes_before);
  NumberedPages after(start + bytes_before, bytes_after);
  pin(find_watcher(), kStalledCore);
  pin(0, kRunningCore);
  std::atomic<bool> has_begun = false;
  std::future<void> stall = std::async(std::launch::async, stall_once_begun, std::cref(has_begun));
  before.fill();
  has_begun = true;
  has_begun.notify_one();
  after.fill();
  stall.get();
  before.check_all();
  after.check_all();
}

}  // namespace
}  // namespace tenure::test

int main(int argc, char** argv) try {
  REQUIRE(argc == 3);
  tenure::test::fill(std::stoul(argv[1]) << 20, std::stoul(argv[2]) << 20);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "container_stalled_fill: %s\n", error.what());
  return 1;
}
