#pragma once

#include <span>
#include <string>
#include <vector>

#include "job/job.hpp"
#include "job/rises.hpp"
#include "report/account.hpp"

namespace tenure::detail::job {

/// How a process has ended, for scripts, so it never changes: "running", "exit", "exec", "signal",
/// "out_of_memory", "likely_out_of_memory" or "unknown".
[[nodiscard]] std::string_view ending_of(const Process& process);

/// Such as "the container's limit of 2.0 GiB".
[[nodiscard]] std::string limit_of(const Process& process);

/// How the job has ended, and what it held if it was killed.
[[nodiscard]] Finding judge_ending(const Job& job);

/// One for each group and cause of growth, or else one that says there is none.
[[nodiscard]] std::vector<Finding> judge_piles(const Job& job, std::span<const Pile> piles);

/// What the recording lacks, and other runs that are worth a look.
[[nodiscard]] std::vector<Finding> judge_recording(const Job& job);

/// Such as "2.9 MiB a second".
[[nodiscard]] std::string format_rate(double bytes_per_second);

}  // namespace tenure::detail::job
