#pragma once

// What the cap does when a process starts, forks and ends.

#include <fmt/format.h>

#include "preload/core/job.hpp"
#include "preload/core/process_state.hpp"
#include "preload/record/recording.hpp"

namespace tenure::preload {

enum class Program { Served, WithOwnMalloc, Sanitized };

/// Reads the settings, and returns whether the process has a cap, which
/// for sharing alone has no limit. If the options of `tenure run`
/// are bad, it ends the process before the command has begun.
bool start_cap(Program program) noexcept;

void register_cap_fork_handlers() noexcept;

/// Call these around a fork that runs no handlers, as `_Fork` and `clone` are. The child starts
/// no thread until it grows.
void prepare_bare_fork() noexcept;
void finish_bare_fork(bool is_child) noexcept;

/// Call before the process changes its user, after which it could not open all of its own files
/// under /proc.
void keep_access_to_own_pages() noexcept;

/// Stops paging, and ends the cap's threads for good.
void give_up_cap(const char* reason) noexcept;

/// Tells the job what this process has paged.
void report_paging_to_job() noexcept;

/// Call when the process ends. A signal handler may.
void finish_cap() noexcept;
void add_insight_of_cap(Recorder::Insight& insight) noexcept;

/// Adds to the summary. It does not allocate.
void describe_paging(const PagingFigures& job, fmt::memory_buffer& line);

[[nodiscard]] bool is_in_libc(const void* code) noexcept;
/// Whether it is that of a next malloc other than glibc's.
[[nodiscard]] bool is_in_another_malloc(const void* code) noexcept;

}  // namespace tenure::preload
