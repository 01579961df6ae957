#include "cli/mistakes.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <numeric>
#include <string_view>
#include <vector>

namespace tenure::cli {
namespace {

/// How many letters must be added, dropped, changed or swapped with their neighbour.
std::size_t slips_between(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  std::iota(slips[0].begin(), slips[0].end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    slips[i][0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      slips[i][j] = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                              slips[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        slips[i][j] = std::min(slips[i][j], slips[i - 2][j - 2] + 1);
      }
    }
  }
  return slips.back().back();
}

/// The first name that `word` starts, or that it misses by a slip, or by two if the name is long.
std::optional<std::string> meant_by(const std::string& word,
                                    const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const bool is_start = word.size() > 3 && name.starts_with(word);
    if (is_start || slips_between(word, name) <= (name.size() > 6 ? 2U : 1U)) return name;
  }
  return std::nullopt;
}

std::vector<const CLI::App*> subcommands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App*) { return true; });
}

std::vector<std::string> long_options_of(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* const option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

/// As a shell needs them.
std::string as_command_line(std::span<char* const> words) {
  std::vector<std::string> quoted;
  for (const std::string_view word : words) {
    std::string escaped;
    for (const char letter : word) letter == '\'' ? escaped += "'\\''" : escaped += letter;
    const bool is_plain =
        !word.empty() && word.find_first_of(" \t\n'\"\\$`*?[;&|<>()#") == word.npos;
    quoted.push_back(is_plain ? escaped : fmt::format("'{}'", escaped));
  }
  return fmt::to_string(fmt::join(quoted, " "));
}

std::string remedy_for_command(const CLI::App& app, std::span<char* const> words) {
  const std::string word = words.front();
  if (word == "help" || word == "version") return fmt::format("write `tenure --{}`", word);

  std::vector<std::string> names;
  for (const CLI::App* const command : subcommands_of(app)) names.push_back(command->get_name());
  if (const auto name = meant_by(word, names)) {
    return fmt::format("did you mean `tenure {}`?", *name);
  }

  const std::string line = as_command_line(words);
  const std::filesystem::path extension = std::filesystem::path(word).extension();
  if (extension == ".py") {
    return fmt::format("write `tenure run -- python {0}`, or `python -m tenure {0}`", line);
  }
  if (extension == ".csv" || extension == ".json" || extension == ".gz" || extension == ".zst") {
    return fmt::format("write `tenure report {0}`, or `tenure plan {0}`", line);
  }
  return fmt::format("to run a program, write `tenure run -- {}`. The commands are {}", line,
                     fmt::join(names, ", "));
}

/// Those of `python -m tenure` that no subcommand has, and what is nearest here.
struct LauncherOption {
  std::string_view name;
  std::string_view value;
  std::string_view alternative;
};

constexpr std::string_view kCapInstead = ", or cap a whole process with `tenure run --memory SIZE`";
constexpr auto kLauncherOptions = std::to_array<LauncherOption>({
    {"--report", "FILE.html script.py", ""},
    {"--limit", "SIZE script.py", kCapInstead},
    {"--ram-budget", "SIZE script.py", kCapInstead},
    {"-m", "module", ", or `tenure run -- python -m module`"},
});

}  // namespace

std::optional<std::string> explain_unknown_command(const CLI::App& app,
                                                   std::span<char* const> words) {
  if (words.empty() || words.front()[0] == '-') return std::nullopt;
  for (const CLI::App* const command : subcommands_of(app)) {
    if (command->get_name() == words.front()) return std::nullopt;
  }
  return fmt::format("there is no command '{}'; {}", words.front(), remedy_for_command(app, words));
}

std::optional<std::string> explain_unknown_option(const CLI::App& app) {
  const std::vector<std::string> left_over = app.remaining(true);
  const auto found = std::ranges::find_if(
      left_over, [](const std::string& word) { return word.starts_with('-') && word != "--"; });
  if (found == left_over.end()) return std::nullopt;
  const std::string word = found->substr(0, found->find('='));

  for (const auto& [name, value, alternative] : kLauncherOptions) {
    if (word != name) continue;
    return fmt::format(
        "{0} is an option of `python -m tenure`; write `python -m tenure {0} {1}`{2}", name, value,
        alternative);
  }
  for (const CLI::App* const command : subcommands_of(app)) {
    if (command->get_option_no_throw(word) == nullptr) continue;
    return fmt::format("{0} is an option of `tenure {1}`; write `tenure {1} {0} ...`", word,
                       command->get_name());
  }
  const CLI::App& chosen = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  const auto name = meant_by(word, long_options_of(chosen));
  if (!name) return std::nullopt;
  return fmt::format("there is no option {}; did you mean {}?", word, *name);
}

}  // namespace tenure::cli
