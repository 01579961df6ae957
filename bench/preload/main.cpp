// Measures one thing that `tenure run` could make worse, and prints it as JSON, for
// compare_costs.py. Without an argument, it lists the traps.

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/kernel.hpp"
#include "traps.hpp"

namespace {

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The median, from the start of a command to its end. A null pointer ends the words.
double milliseconds_to_run(char** words) {
  std::vector<double> times(200);
  for (double& time : times) {
    time = 1e3 * seconds_for([&] {
             pid_t child = 0;
             int status = -1;
             if (posix_spawn(&child, words[0], nullptr, nullptr, words, environ) == 0)
               waitpid(child, &status, 0);
             if (status != 0) throw std::runtime_error(fmt::format("{} failed", words[0]));
           });
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

double nanoseconds_for_a_pair(std::size_t bytes) {
  constexpr int kPairs = 2'000'000;
  return 1e9 / kPairs * seconds_for([&] {
           for (int pair = 0; pair < kPairs; ++pair) std::free(std::malloc(bytes));
         });
}

double peak_mib_of_a_small_child() {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(
      popen("exec sed -n 's/^VmHWM://p' /proc/self/status", "r"), pclose);
  std::array<char, 64> line{};
  if (!output || std::fgets(line.data(), line.size(), output.get()) == nullptr) {
    throw std::runtime_error("sed gave no peak");
  }
  return std::stod(line.data()) / 1024;
}

double measure(std::string_view name, char** arguments) {
  if (name == "run" && *arguments != nullptr) return milliseconds_to_run(arguments);
  if (name == "small-process") return peak_mib_of_a_small_child();
  if (name == "small-pair") return nanoseconds_for_a_pair(64);
  if (name == "large-pair") return nanoseconds_for_a_pair(100'000);
  for (const traps::Trap& trap : traps::all()) {
    if (trap.name != name) continue;
    trap.run();
    return static_cast<double>(tenure::test::peak_resident_bytes()) / (1 << 20);
  }
  throw std::invalid_argument(
      "usage: preload_costs [run COMMAND...|small-process|small-pair|large-pair|TRAP]");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 1) {
    for (const traps::Trap& trap : traps::all()) fmt::print("{}\n", trap.name);
  } else {
    fmt::print("{{\"cost\": {}}}\n", measure(argv[1], argv + 2));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
