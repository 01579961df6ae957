#include "workspace/recording/child_processes.hpp"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "device/kernel_file.hpp"

namespace tenure::detail {
namespace {

constinit std::atomic<std::size_t> overlooked_faults = 0;

std::string_view read_process_file(std::size_t process, const char* name, std::span<char> buffer) {
  const std::string path = "/proc/" + std::to_string(process) + "/" + name;
  return read_kernel_file(path.c_str(), buffer);
}

/// All processes that have not ended. Not every kernel has a process's list of its children.
std::multimap<std::size_t, std::size_t> processes_by_parent() {
  std::multimap<std::size_t, std::size_t> processes;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir("/proc"), closedir);
  if (!folder) return processes;
  while (const dirent* const entry = readdir(folder.get())) {
    const std::size_t process = number_in(entry->d_name, "", 0);
    if (process == 0) continue;
    std::array<char, 128> buffer{};
    // It starts with "id (name) state parent", and the name may hold any character.
    const std::string_view stat = read_process_file(process, "stat", buffer);
    const std::string_view fields = stat.substr(std::min(stat.rfind(") "), stat.size()));
    constexpr std::size_t kState = 2;
    if (fields.size() <= kState || fields[kState] == 'Z') continue;
    processes.emplace(number_in(fields.substr(kState + 1), "", 0), process);
  }
  return processes;
}

}  // namespace

bool has_children() noexcept {
  siginfo_t unused{};
  // Not libc's wrapper, which is a cancellation point.
  return syscall(SYS_waitid, P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT, nullptr) == 0;
}

RunningChildren running_children() noexcept try {
  std::multimap<std::size_t, std::size_t> processes = processes_by_parent();
  RunningChildren children;
  std::vector parents = {static_cast<std::size_t>(getpid())};
  while (!parents.empty()) {
    const auto child = processes.extract(parents.back());
    if (!child) {
      parents.pop_back();
      continue;
    }
    std::array<char, 1024> buffer{};
    const std::string_view memory = read_process_file(child.mapped(), "smaps_rollup", buffer);
    ++children.count;
    children.bytes += 1024 * number_in(memory, "\nPrivate_Dirty:", 0);
    parents.push_back(child.mapped());
  }
  return children;
} catch (const std::bad_alloc&) {
  return {};
}

std::size_t faults_of_ended_children() noexcept {
  rusage usage{};
  if (getrusage(RUSAGE_CHILDREN, &usage) != 0) return 0;
  const auto faults = static_cast<std::size_t>(usage.ru_minflt);
  return faults - std::min(faults, overlooked_faults.load());
}

void overlook_faults(std::size_t faults) noexcept { overlooked_faults += faults; }

}  // namespace tenure::detail
