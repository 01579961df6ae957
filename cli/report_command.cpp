#include "cli/report_command.hpp"

#include <tenure/report/report.hpp>

#include <fmt/format.h>

#include "cli/input.hpp"
#include "cli/output_file.hpp"

namespace tenure::cli {

void run_report(const ReportArguments& arguments) {
  if (!arguments.output.empty()) require_writable(arguments.output, arguments.input);
  const Trace trace = read_input(arguments.input, arguments.device);
  if (!arguments.output.empty()) write_report(trace, arguments.output);
  if (arguments.json) {
    fmt::print("{}\n", report_json(trace));
  } else if (arguments.output.empty()) {
    fmt::print("{}\n", report_text(trace));
  }
}

}  // namespace tenure::cli
