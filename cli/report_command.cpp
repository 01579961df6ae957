#include "cli/report_command.hpp"

#include <tenure/report/job_report.hpp>
#include <tenure/report/report.hpp>

#include <fmt/format.h>

#include <set>
#include <stdexcept>

#include "cli/input.hpp"
#include "cli/output_file.hpp"

namespace tenure::cli {

namespace {

void report_job(const ReportArguments& arguments) {
  if (!arguments.device.empty())
    throw std::invalid_argument(
        "report: a recording has only the CPU's memory; leave --device out");
  const detail::JobReport report(arguments.input, arguments.run);
  if (!arguments.output.empty()) report.write_page(arguments.output);
  if (arguments.json || arguments.output.empty())
    fmt::print("{}\n", arguments.json ? report.json() : report.text());
}

}  // namespace

void run_report(const ReportArguments& arguments) {
  if (!arguments.output.empty()) require_writable(arguments.output, arguments.input);
  if (detail::is_recording(arguments.input)) return report_job(arguments);
  const detail::TraceFile file = read_input(arguments.input, arguments.device);
  const Trace& trace = file.trace;
  if (file.is_profile && !arguments.json &&
      std::set(trace.cycles.begin(), trace.cycles.end()).size() < 5) {
    fmt::print(stderr,
               "tenure: to see if memory keeps growing, profile with a schedule of five active "
               "steps or more\n");
  }
  if (!arguments.output.empty()) write_report(trace, arguments.output);
  if (arguments.json) {
    fmt::print("{}\n", report_json(trace));
  } else if (arguments.output.empty()) {
    fmt::print("{}\n", report_text(trace));
  }
}

}  // namespace tenure::cli
