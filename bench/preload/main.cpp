// What `tenure run` costs where it has nothing to gain. Each figure is from a fresh process, which
// is this program with the name of what to measure.

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/kernel.hpp"
#include "traps.hpp"

namespace {

constexpr std::string_view kTunedJemalloc =
    "LD_PRELOAD=libjemalloc.so.2 MALLOC_CONF=background_thread:true,dirty_decay_ms:1000";

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// Microseconds from the start of a program to its end.
double time_to_run(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  std::transform(command.begin(), command.end(), words.begin(),
                 [](auto& word) { return word.data(); });
  std::vector<double> times(200);
  for (double& time : times) {
    time = 1e6 * seconds_for([&] {
             pid_t child = 0;
             if (posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ) != 0)
               std::abort();
             waitpid(child, nullptr, 0);
           });
  }
  return median(times);
}

double nanoseconds_for_a_pair(std::size_t bytes) {
  constexpr int kPairs = 2'000'000;
  return 1e9 / kPairs * seconds_for([&] {
           for (int pair = 0; pair < kPairs; ++pair) std::free(std::malloc(bytes));
         });
}

/// Reads the one number that a shell command prints.
double figure_from(const std::string& command) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> output(popen(command.c_str(), "r"), pclose);
  std::array<char, 64> line{};
  if (std::fgets(line.data(), line.size(), output.get()) == nullptr) {
    throw std::runtime_error("no figure from: " + command);
  }
  return std::stod(line.data());
}

double measure(std::string_view name) {
  if (name == "start") return time_to_run({"/bin/true"});
  if (name == "start-memory") return figure_from("exec sed -n 's/^VmHWM://p' /proc/self/status");
  if (name == "small-pair") return nanoseconds_for_a_pair(64);
  if (name == "large-pair") return nanoseconds_for_a_pair(100'000);
  for (const traps::Trap& trap : traps::all()) {
    if (trap.name == name) trap.run();
  }
  return static_cast<double>(tenure::test::peak_resident_bytes()) / (1 << 20);
}

void compare(std::string_view name, std::string_view label) {
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<double> stock;
  std::vector<double> jemalloc;
  std::vector<double> ours;
  for (int round = 0; round < 5; ++round) {
    stock.push_back(figure_from(fmt::format("'{}' {}", self, name)));
    jemalloc.push_back(figure_from(fmt::format("{} '{}' {}", kTunedJemalloc, self, name)));
    ours.push_back(
        figure_from(fmt::format("'" TENURE_COMMAND "' run --quiet '{}' {}", self, name)));
  }
  fmt::print("| {} | {:.4g} | {:.4g} | {:.4g} |\n", label, median(stock), median(jemalloc),
             median(ours));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 2) return fmt::print("{}\n", measure(argv[1])), 0;
  fmt::print("| Measure | glibc | jemalloc | `tenure run` |\n|---|---|---|---|\n");
  compare("start", "a child process that does nothing, µs");
  compare("start-memory", "a child process that makes no large request, peak KiB");
  fmt::print("| a command that does nothing, µs | {:.4g} | | {:.4g} |\n",
             time_to_run({"/bin/true"}),
             time_to_run({TENURE_COMMAND, "run", "--quiet", "/bin/true"}));
  compare("small-pair", "malloc and free of 64 B, ns");
  compare("large-pair", "malloc and free of 100 kB that is never touched, ns");
  for (const traps::Trap& trap : traps::all()) {
    compare(trap.name, fmt::format("{}, peak MiB", trap.name));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
