#pragma once

// The figures of a *job*: the first process, and all that descend from it.
// They lie in shared memory, so those of a process that was killed count too. In a process that
// belongs to no job, these calls do nothing. They keep errno, take no lock and never allocate,
// except for the first and for `follow_growth_of_job`.

#include <tenure/base/duration.hpp>

#include <cstddef>

#include "workspace/common/request.hpp"

namespace tenure::preload {

/// Call at the start. The process that is to print leads a new job, and any other joins its
/// parent's, or else begins one without a leader.
void enter_job(bool is_leader) noexcept;
void enter_job_after_fork() noexcept;
/// Call when the process ends.
void leave_job() noexcept;

void count_request(const detail::Request& request) noexcept;

// The job is measured now and then, when its memory is changing.

/// So much has been allocated or freed.
void note_memory_traffic(std::size_t bytes) noexcept;
/// Until this is called, the next does nothing.
void start_sampling_job() noexcept;
/// Call after a large request. Its block is touched later, and the process may then be killed
/// without another call, so this can start the releaser to sample meanwhile.
void follow_growth_of_job() noexcept;
/// Call just before, because that may be the peak.
void note_large_free() noexcept;

struct PagingFigures {
  std::size_t read_bytes = 0;
  std::size_t written_bytes = 0;
  detail::Seconds waited{};
  bool has_passed_cap = false;
};
/// Takes this process's totals, which start from 0 in a forked child.
void report_paging(const PagingFigures& totals) noexcept;

struct JobFigures {
  std::size_t processes = 0;
  std::size_t requests = 0;
  std::size_t requested_bytes = 0;
  /// The most that was seen resident at once, with shared pages counted once.
  std::size_t peak_bytes = 0;
  PagingFigures paging;
};
[[nodiscard]] JobFigures job_figures() noexcept;

}  // namespace tenure::preload
