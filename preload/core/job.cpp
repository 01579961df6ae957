#include "preload/core/job.hpp"

#include <sys/resource.h>
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <utility>

#include "device/machine.hpp"
#include "preload/core/arena_hints.hpp"
#include "preload/core/job_table.hpp"
#include "preload/core/process_state.hpp"
#include "workspace/common/releaser.hpp"

namespace tenure::preload {
namespace {

constexpr std::size_t kTrafficWorthMeasuring = std::size_t{4} << 20;

// These two are set while the process has one thread.
constinit JobTable* job_table = nullptr;
constinit JobTable::Member* own_member = nullptr;

[[gnu::tls_model("initial-exec")]] constinit thread_local std::size_t unmeasured_traffic = 0;
/// A large block is touched after its request, so it shows only in the next measurement.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_unmeasured_blocks = false;

/// Only a leader tells of the peak, and the kernel knows that of a single process.
bool is_measured() noexcept { return job_table->leader != 0 && job_table->processes > 1; }

void measure_job_if_due() noexcept {
  if (!is_measured() || is_confined) return;
  const int errno_before = errno;
  job_table->quick_measures.run_if_due([] { job_table->measure(/*is_last_chance=*/false); });
  errno = errno_before;
}

constinit std::atomic<bool> may_sample = false;
constinit std::atomic<bool> is_sampling = false;

/// Goes on until the process's size has not changed for a second.
std::optional<detail::Seconds> poll_job(const detail::Observation& seen) noexcept {
  constexpr detail::Seconds kInterval{0.1};
  static constinit std::optional<detail::Seconds> changed_at;
  static constinit std::ptrdiff_t bytes_then = 0;
  if (!is_sampling) return std::nullopt;
  const std::ptrdiff_t bytes = seen.other_bytes.value_or(0) +
                               static_cast<std::ptrdiff_t>(detail::resident_bytes_in_workspaces());
  if (!changed_at || std::abs(bytes - bytes_then) >= std::ptrdiff_t{kTrafficWorthMeasuring})
    changed_at = seen.now, bytes_then = bytes;
  if (seen.now - *changed_at < 10 * kInterval) return measure_job_if_due(), kInterval;
  changed_at.reset();
  is_sampling = false;
  job_table->measure(/*is_last_chance=*/true);
  return std::nullopt;
}

constinit detail::Releaser::Chore job_chore{poll_job, []() noexcept { is_sampling = false; }};

constinit JobTable::Count reported_read_bytes = 0;
constinit JobTable::Count reported_written_bytes = 0;
constinit JobTable::Count reported_microseconds = 0;

/// Adds what a total has grown by since the last call. Two threads may report at once.
void add_growth(JobTable::Count& sum, JobTable::Count& reported, std::size_t total) noexcept {
  for (std::size_t old = reported; old < total;) {
    if (!reported.compare_exchange_weak(old, total)) continue;
    sum += total - old;
    return;
  }
}

}  // namespace

void enter_job(bool is_leader) noexcept {
  job_table = JobTable::find();
  if (job_table == nullptr || (is_leader && job_table->leader != getpid())) {
    if (job_table != nullptr) shmdt(job_table);
    job_table = JobTable::make(is_leader ? getpid() : 0);
  }
  if (job_table == nullptr) return;
  detail::share_resident_changes(job_table->workspace_bytes);
  own_member = &job_table->take_place(getpid(), 0);
}

void enter_job_after_fork() noexcept {
  if (job_table == nullptr || is_confined) return;
  const int errno_before = errno;
  reported_read_bytes = reported_written_bytes = reported_microseconds = 0;
  const std::size_t inherited = detail::anonymous_resident_bytes();
  own_member = &job_table->take_place(getpid(), inherited);
  errno = errno_before;
}

void leave_job() noexcept {
  pid_t process = job_table != nullptr ? getpid() : 0;
  if (process == 0 || own_member->process != process) return;  // a child of `vfork` is no member
  if (is_measured()) job_table->measure(/*is_last_chance=*/true);
  // The leader's figure would also tell of what the process was before `tenure run`.
  rusage own{};
  if (process != job_table->leader && getrusage(RUSAGE_SELF, &own) == 0)
    job_table->raise_peak(1024 * static_cast<std::size_t>(own.ru_maxrss));
  own_member->process.compare_exchange_strong(process, 0);
}

void count_request(const detail::Request& request) noexcept {
  if (own_member == nullptr) return;
  own_member->requests.fetch_add(1, std::memory_order_relaxed);
  own_member->requested_bytes.fetch_add(request.bytes, std::memory_order_relaxed);
  count_for_hints(request);
  note_memory_traffic(request.bytes);
}

void note_memory_traffic(std::size_t bytes) noexcept {
  unmeasured_traffic += bytes;
  if (job_table == nullptr || unmeasured_traffic < kTrafficWorthMeasuring) return;
  unmeasured_traffic = 0;
  has_unmeasured_blocks = true;
  measure_job_if_due();
}

void start_sampling_job() noexcept {
  if (job_table == nullptr) return;
  detail::Releaser::add_chore(job_chore);
  may_sample = true;
}

void follow_growth_of_job() noexcept {
  constexpr std::size_t kLeastBytesForAThread = std::size_t{32} << 20;
  constexpr std::size_t kStepBytes = std::size_t{1} << 20;
  static constinit std::atomic<std::size_t> steps_before = 0;
  const std::size_t resident = detail::resident_bytes_in_workspaces();
  if (resident / kStepBytes == steps_before.load(std::memory_order_relaxed)) [[likely]]
    return;
  steps_before.store(resident / kStepBytes, std::memory_order_relaxed);
  if (!may_sample || is_sampling || !is_measured()) return;
  if (std::max(resident, detail::anonymous_resident_bytes()) < kLeastBytesForAThread) return;
  is_sampling = true;
  detail::Releaser::ask();
  detail::Releaser::wake_if_asked();
}

void note_large_free() noexcept {
  if (std::exchange(has_unmeasured_blocks, false)) measure_job_if_due();
}

void report_paging(const PagingFigures& totals) noexcept {
  if (own_member == nullptr) return;
  add_growth(own_member->read_bytes, reported_read_bytes, totals.read_bytes);
  add_growth(own_member->written_bytes, reported_written_bytes, totals.written_bytes);
  add_growth(own_member->waited_microseconds, reported_microseconds,
             static_cast<std::size_t>(totals.waited.count() * 1e6));
  if (totals.has_passed_cap) job_table->has_passed_cap = true;
}

JobFigures job_figures() noexcept {
  if (job_table == nullptr) return {};
  JobFigures figures{.processes = job_table->processes, .peak_bytes = job_table->peak_bytes};
  figures.paging.has_passed_cap = job_table->has_passed_cap;
  for (const JobTable::Member& member : job_table->used_members()) {
    figures.requests += member.requests;
    figures.requested_bytes += member.requested_bytes;
    figures.paging.read_bytes += member.read_bytes;
    figures.paging.written_bytes += member.written_bytes;
    figures.paging.waited += std::chrono::microseconds(member.waited_microseconds);
  }
  return figures;
}

}  // namespace tenure::preload
