#include "cli/top_command.hpp"

#include <tenure/report/job_report.hpp>

#include <fmt/format.h>

#include <chrono>
#include <stdexcept>

#include "cli/terminal.hpp"

namespace tenure::cli {

void run_top(const TopArguments& arguments) {
  constexpr std::size_t kRowsWhenPiped = 56;
  if (!detail::is_recording(arguments.recording)) {
    throw std::invalid_argument(
        fmt::format("top: '{}' is not a folder; name the one that `tenure run --record` was given",
                    arguments.recording));
  }
  detail::JobReport report(arguments.recording, arguments.run);
  if (!FullScreen::is_possible()) return fmt::print("{}\n", report.top(kRowsWhenPiped));
  const InterruptCatcher interrupts;
  for (const FullScreen screen;; report.refresh()) {
    FullScreen::show(report.top(FullScreen::rows() - 1), "q quits");
    if (screen.wait_for_key(std::chrono::seconds(1)) == 'q' || interrupts.has_caught()) return;
  }
}

}  // namespace tenure::cli
