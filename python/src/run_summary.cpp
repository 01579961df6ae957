// What `python -m tenure` says at the end. It needs no Python, so that SIGTERM can have it too.

#include <tenure/trace/trace_file.hpp>
#include <tenure/workspace/host_recording.hpp>

#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/exit_line.hpp"
#include "bindings.hpp"
#include "sigterm.hpp"

namespace tenure::python {
namespace {

void say(const std::string& message) {
  detail::write_exit_line(STDERR_FILENO, "tenure: " + message + "\n");
}

/// The line's unit is fixed, because scripts read it.
std::string in_mib(std::size_t bytes) {
  const std::size_t tenths = (bytes * 10 + (1U << 19)) >> 20;
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " MiB";
}

/// Empty unless the workspace has held less than half of the process's peak, mapped files aside.
std::string remark_on_other_memory(const Workspace& workspace, std::size_t peak_live_bytes) {
  // The interpreter and NumPy alone take nearly this much, which is no news.
  constexpr std::size_t kLeastBytes = std::size_t{32} << 20;
  std::size_t peak = detail::peak_process_bytes();
  peak -= std::min(peak, workspace.summary().now.mapped_file_bytes);
  const std::size_t budget = workspace.configuration().ram_budget;
  const std::size_t inside = budget != 0 ? std::min(budget, peak_live_bytes) : peak_live_bytes;
  if (peak < kLeastBytes || inside >= peak / 2) return "";
  return "; most of the process's peak of " + in_mib(peak) + " was outside the workspace";
}

std::string summary_line(const Workspace& workspace) {
  const WorkspaceStats stats = workspace.stats();
  std::string text = stats.cycles == 0   ? "no cycle found"
                     : stats.cycles == 1 ? "1 cycle"
                                         : std::to_string(stats.cycles) + " cycles";
  text += "; " + in_mib(stats.peak_live_bytes) + " live at the peak, " +
          in_mib(stats.resident_bytes) + " held at the end";
  if (const std::size_t written = stats.paging.written_bytes; written != 0) {
    text += "; " + in_mib(written) + " written to disk";
  }
  text += remark_on_other_memory(workspace, stats.peak_live_bytes);
  if (stats.peak_live_bytes == 0)
    text += " (processes that the script spawns are not covered; `tenure run` reaches them)";
  return text;
}

void say_what_was_not_recorded(const CycleFigures& latest) {
  if (latest.child_processes == 0) return;
  say("child processes ran, and were not recorded" +
      (latest.child_bytes != 0 ? "; they held at least " + in_mib(latest.child_bytes) : ""));
}

class RunSummary {
 public:
  RunSummary(std::shared_ptr<Workspace> workspace, std::optional<std::filesystem::path> page)
      : workspace_(std::move(workspace)), page_(std::move(page)) {}

  /// Does nothing in a forked child. A second call only waits until the first has finished.
  void write_once() {
    if (getpid() != process_) return;
    const std::lock_guard lock(mutex_);
    if (std::exchange(is_written_, true)) return;
    say(summary_line(*workspace_));
    if (!page_) return;
    try {
      const Trace trace = workspace_->trace();
      write_report(trace, *page_);
      if (!trace.figures.empty()) say_what_was_not_recorded(trace.figures.back());
      say("the report is in " + page_->string());
    } catch (const std::exception& error) {
      say(error.what());
    }
  }

 private:
  std::shared_ptr<Workspace> workspace_;
  std::optional<std::filesystem::path> page_;
  pid_t process_ = getpid();
  std::mutex mutex_;
  bool is_written_ = false;
};

void summarise_at_end(const SharedWorkspace& self, std::optional<std::filesystem::path> page) {
  const auto summary = std::make_shared<RunSummary>(self.workspace, std::move(page));
  run_at_sigterm([summary] { summary->write_once(); });
  const auto at_exit = [summary, workspace = self.workspace] {
    complete_recording(*workspace);
    const WithoutGil others_run;
    summary->write_once();
    yield_to_sigterm();
  };
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(at_exit));
}

/// Python warns about a fork in a process with threads, and the one that awaits SIGTERM is no cause
/// for that. The wrapper is native, so that a warning about other threads names the script's line.
nb::object without_sigterm_thread(const nb::callable& fork) {
  return nb::cpp_function([fork] {
    const SigtermThreadPause pause;
    return fork();
  });
}

}  // namespace

void bind_run_summary(nb::module_& module) {
  module.def("summarise_at_end", &summarise_at_end, nb::arg("workspace"), nb::arg("page").none(),
             "Prints a summary and writes the page, if any, at exit or at SIGTERM.");
  module.def("require_writable_format", &detail::require_writable_format, nb::arg("page"),
             "Raises ValueError if the name asks for a compression that cannot be written.");
  module.def(
      "without_sigterm_thread", &without_sigterm_thread, nb::arg("fork"),
      nb::sig("def without_sigterm_thread(fork: _Function) -> _Function"),
      "Wraps a function that forks, so that the thread which awaits SIGTERM is gone meanwhile.");
  module.def("catch_sigterm", &catch_sigterm,
             "Catches SIGTERM for that again, if it has been given back its default action.");
}

}  // namespace tenure::python
