#pragma once

// Points from a command line that cannot be run to the one that was probably meant. Each function
// returns an error's text: the cause, and after a semicolon what to write.

#include <CLI/CLI.hpp>

#include <optional>
#include <span>
#include <string>

namespace tenure::cli {

/// Nothing unless the first of the words is neither a subcommand nor an option.
[[nodiscard]] std::optional<std::string> explain_unknown_command(const CLI::App& app,
                                                                 std::span<char* const> words);

/// For an `app` whose parse has failed. Nothing unless it has left an option over that belongs
/// elsewhere, or is nearly one of its own.
[[nodiscard]] std::optional<std::string> explain_unknown_option(const CLI::App& app);

}  // namespace tenure::cli
