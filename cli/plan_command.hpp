#pragma once

#include <tenure/base/duration.hpp>

#include "cli/exit_code.hpp"

#include <optional>
#include <string>

namespace tenure::cli {

using detail::Seconds;

struct PlanArguments {
  std::string input;
  std::string device;
  bool ignores_offsets = false;
  /// If empty, only the result is printed.
  std::string output;
  std::optional<std::size_t> capacity;
  /// Counts from the start of the command, so reading is included.
  Seconds timeout = Seconds(30);
  unsigned threads = 1;
  bool json = false;
};

[[nodiscard]] ExitCode run_plan(const PlanArguments& arguments);

}  // namespace tenure::cli
