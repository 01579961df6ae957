#include "job/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/align.hpp"
#include "trace/short_line.hpp"

namespace tenure::detail::job {
namespace {

using journal::Ending;

constexpr std::size_t kPointsInTime = 400;
/// Processes that end within this end together.
constexpr Milliseconds kTimeToEnd = 2000;

/// Only if it is alive in the middle of a step, so that a worker and its successor do not add up.
void add_over_time(const Process& process, Milliseconds length, std::vector<std::size_t>& sums) {
  const auto& history = process.header().samples;
  for (std::size_t point = 0; point < kPointsInTime; ++point) {
    const Milliseconds from = length * point / kPointsInTime;
    const Milliseconds to = length * (point + 1) / kPointsInTime;
    if ((from + to) / 2 < process.start || (from + to) / 2 > process.end) continue;
    const std::size_t first = less(from, process.start) / history.window_ms();
    const std::size_t last = (to - process.start) / history.window_ms();
    std::size_t most = last >= history.count ? process.header().latest.own_bytes() : 0;
    for (std::size_t window = first; window <= last && window < history.count; ++window)
      most = std::max(most, history.values[window].own_bytes());
    sums[point] += most;
  }
}

std::vector<std::size_t> summed_over_time(std::span<const Group> groups) {
  std::vector<std::size_t> sums(kPointsInTime);
  for (const Group& group : groups)
    std::ranges::transform(sums, group.bytes_over_time, sums.begin(), std::plus());
  return sums;
}

/// A launcher that became another program, as `env` does, has nothing to show.
bool is_only_a_step(const journal::Journal& journal) {
  return journal.header.ending == Ending::Exec && journal.header.peak_bytes < (4 << 20);
}

}  // namespace

journal::Sample Process::highest() const {
  journal::Sample found = header().latest;
  for (const journal::Sample& sample : header().samples.windows())
    found = journal::KeepHigher()(sample, found);
  return found;
}

/// It counts the blocks that it had been given, and may have been filling.
bool Process::has_run_out() const {
  const journal::Header& last = header();
  if (journal.is_running || last.ending != Ending::Unknown)
    return last.ending == Ending::OutOfMemory;
  const std::size_t coming = less(
      last.live_bytes, journal::in_bytes(std::min(last.latest.anonymous, last.latest.recorded)));
  return last.limit != journal::Limit::Cap && last.limit_bytes != 0 &&
         journal::in_bytes(last.latest.job) + coming >= last.limit_bytes / 10 * 9;
}

std::string Process::name() const {
  return fmt::format("{} (process {})", as_one_short_line(journal.title), header().process);
}

Job::Job(journal::Run run, Symbols& symbols, std::int64_t now_ms)
    : runs_in_folder(run.runs_in_folder),
      killed_run(run.killed_run),
      unreadable_journals(run.unreadable_journals),
      may_be_pruned(run.may_be_pruned),
      started_ms(run.journals.front().header.started_ms) {
  if (!std::ranges::all_of(run.journals, is_only_a_step))
    std::erase_if(run.journals, is_only_a_step);
  symbols.learn(run);
  std::map<pid_t, std::size_t> group_of_process;
  std::map<std::tuple<std::string, bool, std::size_t>, std::size_t> group_numbers;
  for (journal::Journal& journal : run.journals) {
    const std::vector<std::size_t> nodes = stacks.add(journal, symbols);
    for (journal::SiteRecord& site : journal.sites)
      site.node = static_cast<journal::Id>(nodes[site.node]);
    const journal::Header& header = journal.header;
    const auto parent = group_of_process.find(header.parent);
    const auto [number, is_new] =
        group_numbers.try_emplace({journal.title, header.is_forked != 0,
                                   parent != group_of_process.end() ? parent->second : SIZE_MAX},
                                  groups.size());
    if (is_new)
      groups.push_back(
          {as_one_short_line(journal.title) + (header.is_forked != 0 ? " (forked)" : "")});
    group_of_process[header.process] = number->second;
    const Milliseconds start = header.started_ms - started_ms;
    const Milliseconds end =
        std::max(start + header.updated_ms, journal.is_running ? less(now_ms, started_ms) : 0);
    length = std::max(length, end);
    processes.push_back({std::move(journal), start, end, number->second});
  }
  for (Process& process : processes) {
    // One that only waits for its workers writes nothing, and so cannot tell when it was killed.
    if (process.header().is_leader != 0 && process.header().ending == Ending::Unknown)
      process.end = length;
    Group& group = groups[process.group];
    group.processes.push_back(&process);
    group.bytes_over_time.resize(kPointsInTime);
    add_over_time(process, length, group.bytes_over_time);
  }
}

const Process& Job::leader() const {
  const auto found = std::find_if(processes.rbegin(), processes.rend(),
                                  [](const Process& one) { return one.header().is_leader != 0; });
  return found != processes.rend() ? *found : processes.front();
}

/// Helpers, such as multiprocessing's, end a moment after the command.
bool Job::is_running() const {
  const bool has_outlasted = leader().journal.is_running || length > leader().end + kTimeToEnd;
  return has_outlasted &&
         std::ranges::any_of(processes, [](const Process& one) { return one.journal.is_running; });
}

std::vector<std::size_t> Job::bytes_over_time_of(const Process& process) const {
  std::vector<std::size_t> bytes(kPointsInTime);
  add_over_time(process, length, bytes);
  return bytes;
}

std::size_t Job::peak_bytes() const {
  std::size_t most = std::ranges::max(summed_over_time(groups));
  for (const Process& process : processes) most = std::max(most, process.highest().own_bytes());
  return most;
}

std::vector<const Process*> Job::alive_at_peak(std::span<const Group> some) const {
  const std::vector<std::size_t> sums = summed_over_time(some);
  const auto point = static_cast<std::size_t>(std::ranges::max_element(sums) - sums.begin());
  Milliseconds time = (length * point / kPointsInTime + length * (point + 1) / kPointsInTime) / 2;
  // A process can have had more by itself, between two points.
  std::size_t most = sums[point];
  for (const Group& group : some) {
    for (const Process* const process : group.processes) {
      const auto& history = process->header().samples;
      for (std::size_t window = 0; window < history.count; ++window) {
        if (history.values[window].own_bytes() <= most) continue;
        most = history.values[window].own_bytes();
        time = std::min(process->start + window * history.window_ms(), process->end);
      }
    }
  }
  std::vector<const Process*> alive;
  for (const Group& group : some) {
    for (const Process* const process : group.processes) {
      if (process->start <= time && time <= process->end) alive.push_back(process);
    }
  }
  return alive.empty() ? some.front().processes : alive;
}

std::vector<const Process*> Job::alive_at_end(std::span<const Group> some) {
  Milliseconds end = 0;
  for (const Group& group : some) {
    for (const Process* const process : group.processes) end = std::max(end, process->end);
  }
  std::vector<const Process*> alive;
  for (const Group& group : some) {
    for (const Process* const process : group.processes) {
      if (process->end >= group.processes.back()->start && process->end + kTimeToEnd >= end)
        alive.push_back(process);
    }
  }
  return alive;
}

std::string format_time(Milliseconds time) {
  const Milliseconds minutes = time / 60'000;
  if (minutes < 2) return fmt::format("{:.1f} s", static_cast<double>(time) / 1000);
  if (minutes < 60) return fmt::format("{} min {} s", minutes, time / 1000 % 60);
  if (minutes < 48 * Milliseconds{60})
    return fmt::format("{} h {} min", minutes / 60, minutes % 60);
  return fmt::format("{} days {} h", minutes / 60 / 24, minutes / 60 % 24);
}

}  // namespace tenure::detail::job
