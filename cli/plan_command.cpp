#include "cli/plan_command.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/plan/check.hpp>
#include <tenure/plan/plan.hpp>
#include <tenure/trace/trace.hpp>

#include "cli/check_command.hpp"
#include "cli/input.hpp"
#include "cli/output_file.hpp"
#include "cli/terminal.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <stdexcept>

namespace tenure::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct Outcome {
  std::string_view status;
  std::string_view sentence;
  ExitCode exit_code;
};

Outcome judge(const PlanBounds& plan, std::optional<std::size_t> capacity, bool has_pins,
              bool was_interrupted) {
  if (capacity && plan.height <= *capacity) {
    return {"fits", "The plan fits the capacity.", ExitCode::Success};
  }
  if (capacity && plan.lower_bound > *capacity) {
    return {"cannot_fit",
            has_pins ? "No plan that keeps the pins can fit the capacity."
                     : "No plan can fit the capacity; raise it to the lower bound at least.",
            ExitCode::No};
  }
  if (plan.height == plan.lower_bound) {
    return {"optimal", has_pins ? "No plan that keeps the pins is lower." : "No plan is lower.",
            ExitCode::Success};
  }
  if (was_interrupted) {
    return {"interrupted", "Interrupted; this is the best plan so far.", ExitCode::Interrupted};
  }
  if (capacity) {
    return {"timed_out", "Time ran out before a plan fitted; raise --timeout or the capacity.",
            ExitCode::TimedOut};
  }
  return {"timed_out", "Time ran out; a longer --timeout may find a lower plan.",
          ExitCode::Success};
}

std::string describe_gap(const PlanBounds& plan) {
  const std::size_t gap = plan.height - plan.lower_bound;
  const auto bound = static_cast<double>(std::max<std::size_t>(plan.lower_bound, 1));
  return fmt::format("{} ({:.3f}%)", format_bytes(gap), 100 * static_cast<double>(gap) / bound);
}

void print_result(const PlanArguments& arguments, const Plan& plan, std::size_t pinned,
                  const Outcome& outcome, Seconds elapsed) {
  std::FILE* const out = is_standard_output(arguments.output) ? stderr : stdout;
  if (arguments.json) {
    using Json = nlohmann::ordered_json;
    const Json result = {{"status", outcome.status},
                         {"blocks", plan.offsets.size()},
                         {"capacity", arguments.capacity ? Json(*arguments.capacity) : Json()},
                         {"height", plan.height},
                         {"lower_bound", plan.lower_bound},
                         {"floor", plan.floor},
                         {"gap", plan.height - plan.lower_bound},
                         {"seconds", elapsed.count()},
                         {"pinned", pinned}};
    fmt::print(out, "{}\n", result.dump());
    return;
  }
  fmt::print(out, "Planned {} blocks in {:.3f} s. {}\n", plan.offsets.size(), elapsed.count(),
             outcome.sentence);
  fmt::print(out, "  height       {} ({})\n", plan.height, format_bytes(plan.height));
  fmt::print(out, "  lower bound  {}\n  floor        {}\n", plan.lower_bound, plan.floor);
  fmt::print(out, "  gap          {}\n", describe_gap(plan));
  if (pinned == 0) return;
  fmt::print(out,
             "{} of the {} blocks {} pinned by an offset, and did not move; --ignore-offsets plans "
             "{} afresh.\n",
             pinned, plan.offsets.size(), pinned == 1 ? "is" : "are", pinned == 1 ? "it" : "them");
}

}  // namespace

ExitCode run_plan(const PlanArguments& arguments) {
  const Clock::time_point started = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - started); };
  if (!arguments.output.empty()) require_writable(arguments.output, arguments.input);
  Trace trace = read_input(arguments.input, arguments.device).trace;
  std::size_t pinned = 0;
  for (Block& block : trace.blocks) {
    if (arguments.ignores_offsets) block.offset.reset();
    if (block.offset) ++pinned;
  }
  if (const auto fault = find_fault(trace)) {
    throw std::invalid_argument(fmt::format(
        "{}: pinned offsets cannot hold: {}; change or clear the offset, or give --ignore-offsets",
        arguments.input, *fault));
  }

  const InterruptCatcher interrupt;
  StatusLine status;
  const auto on_progress = [&](const PlanBounds& best) {
    if (status.is_due()) {
      status.show(fmt::format("{:.1f} s: height {}, gap {}; Ctrl-C keeps it", elapsed().count(),
                              best.height, describe_gap(best)));
    }
    return !interrupt.has_caught();
  };
  const Plan plan =
      plan_offsets(trace.blocks, {.capacity = arguments.capacity,
                                  .timeout = std::max(arguments.timeout - elapsed(), Seconds(0)),
                                  .threads = arguments.threads,
                                  .on_progress = on_progress});
  status.clear();

  if (const auto violation = check_plan(trace.blocks, plan.offsets, plan.height)) {
    throw std::logic_error(
        fmt::format("the plan failed its check at row {} ({}) and was not written; please report "
                    "this defect, with the input",
                    violation->block + 1, violation->reason));
  }
  if (!arguments.output.empty()) {
    for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
      trace.blocks[row].offset = plan.offsets[row];
    }
    write_trace(trace, arguments.output);
  }
  const Outcome outcome = judge(plan, arguments.capacity, pinned != 0, interrupt.has_caught());
  print_result(arguments, plan, pinned, outcome, elapsed());
  return outcome.exit_code;
}

}  // namespace tenure::cli
