#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "job/stack_tree.hpp"
#include "journal/reader.hpp"

namespace tenure::detail::job {

using Milliseconds = std::uint64_t;

struct Process {
  journal::Journal journal;  ///< the nodes of its sites are those of the job's tree
  Milliseconds start = 0;    ///< from the job's
  Milliseconds end = 0;
  std::size_t group = 0;

  [[nodiscard]] const journal::Header& header() const noexcept { return journal.header; }
  /// Its sample with the most memory.
  [[nodiscard]] journal::Sample highest() const;
  /// Whether it is known, or likely, to have been killed for lack of memory.
  [[nodiscard]] bool has_run_out() const;
  /// Such as "python train.py (process 12)".
  [[nodiscard]] std::string name() const;
};

/// Processes that do the same: they run one program, and were started by one group in one way.
struct Group {
  std::string title;
  std::vector<const Process*> processes;  ///< in the order of their starts
  /// Their memory together at even times over the job, with shared pages counted once.
  std::vector<std::size_t> bytes_over_time;
};

/// One run of a recording, put together.
struct Job {
  /// `now_ms` counts from 1970, and is where a job that is running ends.
  Job(journal::Run run, Symbols& symbols, std::int64_t now_ms);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  /// The command, as the last program that it has become.
  [[nodiscard]] const Process& leader() const;
  [[nodiscard]] bool is_running() const;
  [[nodiscard]] std::size_t peak_bytes() const;

  /// As a group has them.
  [[nodiscard]] std::vector<std::size_t> bytes_over_time_of(const Process& process) const;

  /// Those of some groups that were alive when the groups had the most memory.
  [[nodiscard]] std::vector<const Process*> alive_at_peak(std::span<const Group> some) const;
  /// Those that were the last of their group, if that lasted as long as any.
  [[nodiscard]] static std::vector<const Process*> alive_at_end(std::span<const Group> some);

  std::size_t runs_in_folder;
  std::size_t killed_run;
  std::size_t unreadable_journals;
  bool may_be_pruned;
  std::int64_t started_ms;
  Milliseconds length = 1;
  StackTree stacks;
  std::vector<Process> processes;
  std::vector<Group> groups;
};

/// Such as "3.2 s" or "2 h 5 min".
[[nodiscard]] std::string format_time(Milliseconds time);

}  // namespace tenure::detail::job
