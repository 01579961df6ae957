// Replays one recorded loop under one allocator, and prints its figures as JSON, for
// compare_replays.py.

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

#include "player.hpp"
#include "support/kernel.hpp"
#include "support/restrictions.hpp"

namespace replay {
namespace {

using tenure::test::check_call;

/// In place of a trace, it says that standard input has a Header and then the events.
constexpr const char* kParsed = "-";

struct Header {
  std::size_t cycles;
  std::size_t floor;
  std::size_t late_floor;
  std::size_t events;
};

constexpr auto kSetups =
    std::to_array<std::pair<std::string_view, Setup>>({{"malloc", Setup::Malloc},
                                                       {"tenure", Setup::Tenure},
                                                       {"no-thp", Setup::NoHugePages},
                                                       {"no-move", Setup::NoMoves},
                                                       {"ulimit", Setup::AddressLimit},
                                                       {"file", Setup::MappedFile}});

/// Starts this program again with the trace parsed, so that the allocator has an empty heap.
void parse_and_restart(const char* trace, const char* setup) {
  const Script script(tenure::read_trace(trace));
  const std::size_t bytes = sizeof(Header) + script.events.size() * sizeof(Event);
  const int file = memfd_create("replay", MFD_CLOEXEC);
  check_call(ftruncate(file, static_cast<off_t>(bytes)), "memfd_create");
  auto* const header = new (map(bytes, file))
      Header{script.cycles, script.floor, script.late_floor, script.events.size()};
  std::copy(script.events.begin(), script.events.end(), reinterpret_cast<Event*>(header + 1));
  check_call(dup2(file, STDIN_FILENO) < 0 ? -1 : 0, "dup2");
  check_call(execl("/proc/self/exe", "replay", kParsed, setup, nullptr), "execl");
}

void play_and_report(Setup setup) {
  struct stat input {};
  check_call(fstat(STDIN_FILENO, &input), "fstat");
  const auto& header = *static_cast<const Header*>(map(input.st_size, STDIN_FILENO));
  const std::span events(reinterpret_cast<const Event*>(&header + 1), header.events);
  const Measurement result = measure({events, header.cycles, header.floor}, setup);

  const auto mib = [](auto bytes) { return static_cast<double>(bytes) / (1 << 20); };
  fmt::print(
      R"({{"floor_mib": {}, "late_floor_mib": {}, "peak_mib": {}, "late_peak_mib": {}, "ms": {}, )"
      R"("faults": {}, "committed_mib": {}, "pages_changed": {}, "span_mib": {}, "plans": {}}})"
      "\n",
      mib(header.floor), mib(header.late_floor), mib(result.peak_bytes),
      mib(result.late_peak_bytes), 1e3 * result.seconds, result.faults, mib(result.committed_bytes),
      result.pages_changed, mib(result.span_bytes), result.plans);
}

}  // namespace
}  // namespace replay

int main(int argc, char** argv) try {
  for (const auto& [name, setup] : replay::kSetups) {
    if (argc != 3 || name != argv[2]) continue;
    if (std::string_view(argv[1]) != replay::kParsed) replay::parse_and_restart(argv[1], argv[2]);
    replay::play_and_report(setup);
    return 0;
  }
  std::fputs("usage: replay TRACE malloc|tenure|no-thp|no-move|ulimit|file\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "replay: %s\n", error.what());
  return 1;
}
