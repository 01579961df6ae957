#pragma once

#include "cli/exit_code.hpp"

#include <optional>
#include <string>

namespace tenure::cli {

struct RunArguments {
  /// "auto", or a size that `parse_bytes` accepts.
  std::optional<std::string> memory;
  std::optional<std::string> directory;
  /// A size that `parse_bytes` accepts.
  std::optional<std::string> disk;
  /// A time that `parse_duration` accepts.
  std::optional<std::string> keep_warm;
  std::optional<std::string> recording;
  bool shares = false;
  bool is_quiet = false;
  /// The command and its arguments, ended by a null.
  char* const* command = nullptr;
};

/// Replaces this process with the command, and so returns only if that cannot be started.
[[nodiscard]] ExitCode run_with_preload(const RunArguments& arguments);

}  // namespace tenure::cli
