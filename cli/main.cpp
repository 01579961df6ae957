// The arguments of every subcommand.

#include <tenure/base/bytes.hpp>

#include "cli/check_command.hpp"
#include "cli/devices_command.hpp"
#include "cli/duration.hpp"
#include "cli/plan_command.hpp"
#include "cli/report_command.hpp"

#include <CLI/CLI.hpp>

#include <cstdio>
#include <memory>
#include <new>

namespace tenure::cli {
namespace {

constexpr unsigned kMaxThreads = 256;

std::string check_output(const std::string& path) {
  return path.empty() || path.starts_with('-') ? "name a file, or /dev/stdout" : "";
}

void add_capacity(CLI::App& command, std::optional<std::size_t>& capacity,
                  const std::string& help) {
  const auto parse = [&capacity](const std::string& text) { capacity = parse_bytes(text); };
  command.add_option_function<std::string>("--capacity", parse, help)->type_name("SIZE");
}

void add_plan(CLI::App& app, ExitCode& exit_code) {
  const auto arguments = std::make_shared<PlanArguments>();
  CLI::App& plan = *app.add_subcommand("plan", "Give each block of a trace an offset");
  plan.add_option("file,--input", arguments->input, "A CSV file with id,lower,upper,size")
      ->required();
  plan.add_option("-o,--output", arguments->output, "Where to write the best plan that was found")
      ->check(check_output);
  add_capacity(plan, arguments->capacity, "Fit within this many bytes, instead of minimising");
  plan.add_option_function<std::string>(
          "--timeout",
          [arguments](const std::string& text) { arguments->timeout = parse_duration(text); },
          "Stop after this long: 30s unless given, or inf")
      ->type_name("TIME");
  plan.add_option("--threads", arguments->threads, "How many threads search: 1 unless given")
      ->check(CLI::Range(1U, kMaxThreads));
  plan.add_flag("--json", arguments->json, "Print the result as JSON");
  plan.add_flag("--validate")->description("MiniMalloc's flag; every plan is checked anyway");
  plan.footer(
      "Exit codes: 0 planned, 1 cannot fit, 2 error, 3 time ran out before it fitted, "
      "130 interrupted.");
  plan.callback([arguments, &exit_code] { exit_code = run_plan(*arguments); });
}

void add_check(CLI::App& app, ExitCode& exit_code) {
  const auto arguments = std::make_shared<CheckArguments>();
  CLI::App& check = *app.add_subcommand("check", "Check a plan, whichever planner made it");
  check.add_option("file", arguments->input, "A CSV file with id,lower,upper,size,offset")
      ->required();
  add_capacity(check, arguments->capacity, "No block may end above this many bytes");
  check.footer("Exit codes: 0 valid, 1 not valid, 2 error.");
  check.callback([arguments, &exit_code] { exit_code = run_check(*arguments); });
}

void add_report(CLI::App& app) {
  const auto arguments = std::make_shared<ReportArguments>();
  CLI::App& report = *app.add_subcommand("report", "Say where the memory of a trace goes");
  report.add_option("file", arguments->input, "A CSV file with id,lower,upper,size")->required();
  report
      .add_option("-o,--output", arguments->output, "Write a page here, instead of printing text")
      ->check(check_output);
  report.add_flag("--json", arguments->json, "Print the account as JSON");
  report.callback([arguments] { run_report(*arguments); });
}

ExitCode dispatch(int argc, const char* const* argv) {
  ExitCode exit_code = ExitCode::Success;
  CLI::App app("Tenure, a memory runtime for deep-learning loops.", "tenure");
  app.set_version_flag("--version", TENURE_VERSION);
  app.require_subcommand(1);
  add_plan(app, exit_code);
  add_check(app, exit_code);
  add_report(app);
  app.add_subcommand("devices", "List the contexts that have memory here")->callback(print_devices);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitCode::Success : ExitCode::Error;
  }
  return exit_code;
}

}  // namespace
}  // namespace tenure::cli

int main(int argc, char** argv) {
  using tenure::cli::ExitCode;
  ExitCode exit_code = ExitCode::Error;
  try {
    exit_code = tenure::cli::dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("tenure: out of memory; split the input, or use fewer threads\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tenure: %s\n", error.what());
  }
  if (std::fflush(stdout) != 0) {
    std::perror("tenure: cannot print the result");
    exit_code = ExitCode::Error;
  }
  return static_cast<int>(exit_code);
}
