// The arguments of every subcommand.

#include <tenure/base/bytes.hpp>
#include <tenure/base/duration.hpp>

#include "cli/check_command.hpp"
#include "cli/devices_command.hpp"
#include "cli/mistakes.hpp"
#include "cli/plan_command.hpp"
#include "cli/report_command.hpp"
#include "cli/run_command.hpp"
#include "cli/top_command.hpp"

#include <CLI/CLI.hpp>

#include <cstdio>
#include <memory>
#include <new>
#include <stdexcept>
#include <string_view>

namespace tenure::cli {
namespace {

constexpr unsigned kMaxThreads = 256;
constexpr const char* kSizeHelp = ". 2g, 2Gi and 2GiB are powers of 1,024, and 2GB of 1,000";

std::string check_output(const std::string& path) {
  return path.empty() || path.starts_with('-') ? "name a file, or /dev/stdout" : "";
}

void add_capacity(CLI::App& command, std::optional<std::size_t>& capacity,
                  const std::string& help) {
  const auto parse = [&capacity](const std::string& text) { capacity = parse_bytes(text); };
  command.add_option_function<std::string>("--capacity", parse, help + kSizeHelp)
      ->type_name("SIZE");
}

constexpr const char* kInputHelp =
    "A CSV file with id,lower,upper,size, what torch.profiler exports, or PyTorch's CUDA memory "
    "snapshot; plain, gzip or zstd";

void add_device(CLI::App& command, std::string& device) {
  command
      .add_option("--device", device,
                  "Of a profile or snapshot: cpu or cuda:N; the busiest unless given")
      ->type_name("DEVICE");
}

void add_plan(CLI::App& app, ExitCode& exit_code) {
  const auto arguments = std::make_shared<PlanArguments>();
  CLI::App& plan = *app.add_subcommand("plan", "Give each block of a trace an offset");
  plan.add_option("file,--input", arguments->input, kInputHelp)->required();
  add_device(plan, arguments->device);
  plan.add_flag("--ignore-offsets", arguments->ignores_offsets,
                "Plan afresh the blocks that have an offset, instead of keeping them there");
  plan.add_option("-o,--output", arguments->output,
                  "Where to write the best plan that was found; .gz or .zst compresses it")
      ->check(check_output);
  add_capacity(plan, arguments->capacity, "Fit within this many bytes, instead of minimising");
  plan.add_option_function<std::string>(
          "--timeout",
          [arguments](const std::string& text) {
            arguments->timeout = detail::parse_duration(text);
          },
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

void add_run_number(CLI::App& command, std::size_t& run) {
  command
      .add_option("--run", run,
                  "Of a recording with several runs: 1 is the latest, 2 the one before")
      ->type_name("NUMBER")
      ->check(CLI::Range(1, 1'000'000).description(""));
}

void add_top(CLI::App& app) {
  const auto arguments = std::make_shared<TopArguments>();
  CLI::App& top =
      *app.add_subcommand("top", "Watch the processes and lines of a job that is being recorded");
  top.add_option("folder", arguments->recording, "What `tenure run --record` was given")
      ->required();
  add_run_number(top, arguments->run);
  top.callback([arguments] { run_top(*arguments); });
}

void add_report(CLI::App& app) {
  const auto arguments = std::make_shared<ReportArguments>();
  CLI::App& report = *app.add_subcommand("report", "Say where the memory of a job or a trace goes");
  report
      .add_option("file", arguments->input,
                  std::string(kInputHelp) + ". Or the folder of `tenure run --record`")
      ->required();
  add_run_number(report, arguments->run);
  add_device(report, arguments->device);
  report
      .add_option("-o,--output", arguments->output, "Write a page here, instead of printing text")
      ->check(check_output);
  report.add_flag("--json", arguments->json, "Print the account as JSON");
  report.callback([arguments] { run_report(*arguments); });
}

const CLI::App& add_run(CLI::App& app, RunArguments& arguments, ExitCode& exit_code) {
  CLI::App& run = *app.add_subcommand(
      "run", "Run [--] COMMAND [ARGS], and serve the large blocks of it and its children");
  run.add_option_function<std::string>(
         "--memory",
         [&arguments](const std::string& text) {
           if (text != "auto") (void)parse_bytes(text);
           arguments.memory = text;
         },
         std::string("Keep the command and its children under this together, by paging to disk; "
                     "auto is their container's limit") +
             kSizeHelp)
      ->type_name("SIZE|auto");
  run.add_option("--directory", arguments.directory, "Page to this folder; TMPDIR or /var/tmp")
      ->type_name("DIR")
      ->check([](const std::string& path) { return path.empty() ? "name a folder" : ""; });
  run.add_option_function<std::string>(
         "--disk",
         [&arguments](const std::string& text) {
           (void)parse_bytes(text);
           arguments.disk = text;
         },
         "Page to at most this much of the disk; by default it stops before the disk is full")
      ->type_name("SIZE");
  run.add_flag(
      "--share", arguments.shares,
      "Hold identical, unchanging memory once for all its processes, such as the workers' model");
  run.add_option("--record", arguments.recording,
                 "Keep in this folder which line holds which memory, even if the job is killed")
      ->type_name("DIR")
      ->check([](const std::string& path) {
        return path.empty() || path.starts_with('-')
                   ? "name a folder, as in `--record DIR -- COMMAND`"
                   : "";
      });
  run.add_option_function<std::string>(
         "--keep-warm",
         [&arguments](const std::string& text) {
           (void)detail::parse_duration(text);
           arguments.keep_warm = text;
         },
         "Keep idle memory this long, such as 30s or inf; it is learnt unless given")
      ->type_name("TIME");
  run.add_flag("--quiet", arguments.is_quiet,
               "Print no summary at exit, and nothing about paging but warnings");
  run.footer(
      "The command follows the options. The exit code is the command's, or 2 for an error here, "
      "125 if paged memory cannot be read back, 126 if the command cannot be executed, and 127 if "
      "it is not "
      "found.");
  run.callback([&arguments, &exit_code] {
    if (arguments.command[0] == nullptr) {
      throw std::invalid_argument("run: there is no command; write `tenure run -- COMMAND [ARGS]`");
    }
    exit_code = run_with_preload(arguments);
  });
  return run;
}

/// Returns how many of the arguments are ours. The parser never sees the rest, which it would take
/// for options and subcommands, and which go to `command` as they are.
int split_off_command(const CLI::App& run, int argc, char* const* argv, char* const*& command) {
  command = argv + argc;
  if (argc < 2 || argv[1] != run.get_name()) return argc;
  for (int index = 2; index < argc; ++index) {
    const std::string_view word = argv[index];
    if (word == "--" || !word.starts_with('-')) {
      command = argv + index + (word == "--" ? 1 : 0);
      return index;
    }
    const CLI::Option* const option = run.get_option_no_throw(argv[index]);
    if (option != nullptr) index += option->get_items_expected_min();
  }
  return argc;
}

ExitCode dispatch(int argc, char* const* argv) {
  ExitCode exit_code = ExitCode::Success;
  CLI::App app("Tenure, a memory runtime for deep-learning loops.", "tenure");
  app.set_version_flag("--version", TENURE_VERSION);
  app.require_subcommand(1);
  RunArguments run_arguments;
  const CLI::App& run = add_run(app, run_arguments, exit_code);
  add_plan(app, exit_code);
  add_check(app, exit_code);
  add_report(app);
  add_top(app);
  app.add_subcommand("devices", "List the contexts that have memory here")->callback(print_devices);
  if (const auto mistake = explain_unknown_command(app, {argv + 1, argv + argc})) {
    throw std::invalid_argument(*mistake);
  }
  try {
    app.parse(split_off_command(run, argc, argv, run_arguments.command), argv);
  } catch (const CLI::ParseError& error) {
    if (const auto mistake = explain_unknown_option(app); mistake && error.get_exit_code() != 0) {
      throw std::invalid_argument(*mistake);
    }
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
