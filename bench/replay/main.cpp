// Replays recorded loops under Tenure and its peers, and checks Tenure's targets.

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <filesystem>
#include <map>

#include "player.hpp"

namespace replay {
namespace {

namespace fs = std::filesystem;
constexpr double kMiB = 1 << 20;

Contender contender_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Contender& contender : all_contenders()) {
    if (contender.name == name) return contender;
    names.push_back(contender.name);
  }
  throw std::invalid_argument(
      fmt::format("no allocator is named '{}'; use {}", name, fmt::join(names, ", ")));
}

std::vector<fs::path> traces_in(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<fs::path> files;
  for (const auto& entry : fs::directory_iterator(path)) {
    if (entry.path().extension() == ".csv") files.push_back(entry.path());
  }
  if (files.empty())
    throw std::invalid_argument(fmt::format("{} holds no .csv trace", path.string()));
  std::sort(files.begin(), files.end());
  return files;
}

/// Each figure's median on its own.
Measurement median(std::vector<Measurement> runs) {
  Measurement result;
  for (const auto field :
       {&Measurement::peak_bytes, &Measurement::late_peak_bytes, &Measurement::faults,
        &Measurement::committed_bytes, &Measurement::seconds, &Measurement::pages_changed,
        &Measurement::span_bytes, &Measurement::plans}) {
    std::sort(runs.begin(), runs.end(), [&](auto& a, auto& b) { return a.*field < b.*field; });
    result.*field = runs[runs.size() / 2].*field;
  }
  return result;
}

void print_targets(const Script& script, const std::map<std::string, Measurement>& results) {
  if (!results.contains("tenure")) return;
  const Measurement& ours = results.at("tenure");
  const auto verdict = [](bool is_met) { return is_met ? "met" : "MISSED"; };
  fmt::print(
      "  targets: peak {}, late peak {}, faults {}",
      verdict(ours.peak_bytes <= 1.10 * static_cast<double>(script.floor) + 8 * kMiB),
      verdict(ours.late_peak_bytes <= 1.05 * static_cast<double>(script.late_floor) + 8 * kMiB),
      verdict(ours.faults <= 8));
  if (results.contains("tcmalloc-tuned")) {
    fmt::print(", time {}",
               verdict(ours.seconds <= 2 * results.at("tcmalloc-tuned").seconds + 50e-6));
  }
  fmt::print("\n");
}

void compare(const fs::path& file, const std::vector<Contender>& contenders, std::size_t repeats) {
  const Script script(tenure::read_trace(file));
  fmt::print("\n{}: {} cycles, floor {}, late floor {}\n", file.stem().string(), script.cycles,
             tenure::format_bytes(script.floor), tenure::format_bytes(script.late_floor));
  fmt::print("  {:<16}{:>11}{:>11}{:>10}{:>9}{:>10}{:>10}{:>11}{:>7}\n", "", "peak/floor",
             "late/floor", "faults", "new MiB", "ms", "page ops", "span/floor", "plans");

  std::map<std::string, std::vector<Measurement>> runs;
  for (std::size_t round = 0; round < repeats; ++round) {
    for (std::size_t turn = 0; turn < contenders.size(); ++turn) {
      const Contender& contender = contenders[(turn + round) % contenders.size()];
      runs[contender.name].push_back(measure(script, contender));
    }
  }

  std::map<std::string, Measurement> results;
  for (const Contender& contender : contenders) {
    const Measurement& result = results[contender.name] = median(runs[contender.name]);
    const auto late_floor = static_cast<double>(script.late_floor);
    fmt::print("  {:<16}{:>11.3f}{:>11.3f}{:>10.1f}{:>9.2f}{:>10.3f}", contender.name,
               result.peak_bytes / static_cast<double>(script.floor),
               result.late_peak_bytes / late_floor, result.faults, result.committed_bytes / kMiB,
               result.seconds * 1e3);
    if (contender.setup != Contender::Setup::Malloc) {
      fmt::print("{:>10.1f}{:>11.3f}{:>7}", result.pages_changed, result.span_bytes / late_floor,
                 result.plans);
    }
    fmt::print("\n");
  }
  print_targets(script, results);
  std::fflush(stdout);
}

int run(int argc, char** argv) {
  fs::path traces;
  std::size_t repeats = 3;
  std::vector<std::string> names;
  for (const Contender& contender : all_contenders()) {
    if (contender.runs_by_default) names.push_back(contender.name);
  }

  CLI::App app("Replays allocation traces, each in a fresh process, under several allocators.");
  app.add_option("traces", traces, "A trace, or a folder of them")
      ->required()
      ->check(CLI::ExistingPath);
  app.add_option("--repeats", repeats, "Runs to take the median of")->check(CLI::Range(1, 1000));
  app.add_option("--allocators", names, "Comma-separated names")
      ->delimiter(',')
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  std::vector<Contender> contenders(names.size());
  std::transform(names.begin(), names.end(), contenders.begin(), contender_named);
  fmt::print(
      "Late figures cover the second half of a run, against the floor of its last three\n"
      "quarters. Faults, newly committed memory, time and page ops (pages that\n"
      "Tenure moved, committed or released) are per late cycle. The span is the last cycle's.\n");
  for (const fs::path& file : traces_in(traces)) compare(file, contenders, repeats);
  return 0;
}

}  // namespace
}  // namespace replay

int main(int argc, char** argv) try {
  if (argc == 3 && std::string_view(argv[1]) == replay::kPlayerFlag) {
    replay::serve(replay::contender_named(argv[2]));
    return 0;
  }
  return replay::run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "replay: %s\n", error.what());
  return 1;
}
