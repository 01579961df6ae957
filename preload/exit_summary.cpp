#include "preload/exit_summary.hpp"

#include <tenure/base/bytes.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "base/exit_line.hpp"
#include "device/machine.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/core/arena_hints.hpp"
#include "preload/core/job.hpp"
#include "preload/core/process_state.hpp"
#include "preload/has_cap.hpp"
#include "share/share_index.hpp"
#include "workspace/common/observation.hpp"

namespace tenure::preload {
namespace {

/// 0 unless this process, or the one that it was forked from, has a summary to print.
constinit std::atomic<pid_t> summary_process = 0;
constinit bool is_process_served = false;

constinit int error_stream = STDERR_FILENO;
struct stat error_stream_at_start;

/// `exit` destroys this before it runs the program's handlers, which may close standard error.
struct ErrorStreamKeeper {
  ~ErrorStreamKeeper() {
    if (is_confined || getpid() != summary_process) return;
    constexpr int kFirstUnusual = 10;
    error_stream = std::max(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, kFirstUnusual), STDERR_FILENO);
  }
};

/// The program may have given the number to a file of its own, which we must not write to.
bool is_error_stream_unchanged() noexcept {
  struct stat now {};
  return fstat(error_stream, &now) == 0 && now.st_dev == error_stream_at_start.st_dev &&
         now.st_ino == error_stream_at_start.st_ino;
}

/// One that is not served, as a static program is, has not joined the job.
bool had_larger_child(std::size_t peak_bytes) noexcept {
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  return 1024 * static_cast<std::size_t>(children.ru_maxrss) > peak_bytes + (std::size_t{8} << 20);
}

/// A job that ends soon after its load may have been seen at rest only while it fell apart, so what
/// lasted is not given alone if the load saved much more.
[[maybe_unused]] void describe_sharing(fmt::memory_buffer& line) {
  const auto out = fmt::appender(line);
  const auto [lasting, loading] = share_index->most_saved();
  if (lasting == 0 && loading == 0) return (void)fmt::format_to(out, "; it shared nothing");
  fmt::format_to(out, "; sharing saved ");
  if (lasting != 0) fmt::format_to(out, "{}", format_bytes(lasting));
  if (loading > lasting + lasting / 8)
    fmt::format_to(out, "{}{} while loading", lasting != 0 ? ", and " : "", format_bytes(loading));
}

/// The line fits the buffer's own storage, and a size a string's, so this does not allocate.
void compose(fmt::memory_buffer& line, Ending ending) {
  const auto out = fmt::appender(line);
  const detail::ProcessMemory process = detail::process_memory();
  const std::size_t held = detail::peak_bytes_in_workspaces();
  const JobFigures job = job_figures();
  const std::size_t peak = std::max(job.peak_bytes, process.peak_bytes);
  // The workspace's figures then count what is on the disk too.
  const bool has_paged = job.paging.written_bytes != 0;
  if (!is_process_served && job.requests == 0) {
    fmt::format_to(out, "tenure: served nothing, because the program has a malloc of its own");
  } else if (job.requests == 0) {
    fmt::format_to(out, "tenure: served no large request");
  } else {
    fmt::format_to(out, "tenure: served {} large request{}, {} in all", job.requests,
                   job.requests == 1 ? "" : "s", format_bytes(job.requested_bytes));
    // The workspace also counts pages that were never touched, which the kernel does not.
    const std::size_t touched = std::min(held, process.peak_bytes);
    if (touched != 0 && !has_paged && job.processes == 1)
      fmt::format_to(out, ", from at most {}", format_bytes(touched));
  }
  if (peak != 0 && job.processes <= 1)
    fmt::format_to(out, "; the process peaked at {}", format_bytes(peak));
  if (peak != 0 && job.processes > 1)
    fmt::format_to(out, "; {} processes peaked at {} together", job.processes, format_bytes(peak));
  if (had_larger_child(peak)) fmt::format_to(out, " (a larger child process is not counted)");
  if constexpr (kHasCap) {
    if (is_sharing_on()) describe_sharing(line);
    describe_paging(job.paging, line);
  }
  if (ending == Ending::Exit && is_process_served && !has_paged) {
    const std::string_view hint = arena_hint(held);
    if (!hint.empty()) fmt::format_to(out, "; {}", hint);
  }
  line.push_back('\n');
}

}  // namespace

void prepare_summary(bool is_served) noexcept {
  const char* const wanted = std::getenv("TENURE_SUMMARY_PID");
  const bool is_leader = wanted != nullptr && std::strtol(wanted, nullptr, 10) == getpid() &&
                         fstat(STDERR_FILENO, &error_stream_at_start) == 0;
  enter_job(is_leader);
  if (!is_leader) return;
  is_process_served = is_served;
  summary_process = getpid();
  thread_local const ErrorStreamKeeper keeper;
}

void print_summary(Ending ending) noexcept try {
  // A child of `vfork` shares this variable with its parent, and must leave it as it is.
  pid_t process = getpid();
  if (!summary_process.compare_exchange_strong(process, 0) || !is_error_stream_unchanged()) return;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  fmt::memory_buffer line;
  compose(line, ending);
  detail::write_exit_line(error_stream, {line.data(), line.size()});
} catch (const std::exception&) {
  return;  // the process ends as it would have
}

}  // namespace tenure::preload
