#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/align.hpp"
#include "job/breakdown.hpp"
#include "job/findings.hpp"
#include "job/views.hpp"
#include "trace/short_line.hpp"

namespace tenure::detail::job {
namespace {

constexpr std::size_t kLooksCompared = 3;

template <class... Values>
void add_row(std::string& text, fmt::format_string<Values...> format, Values&&... values) {
  text.append("\n").append(printable(fmt::format(format, std::forward<Values>(values)...)));
}

std::string plain_line(const StackTree& stacks, std::size_t place) {
  const Place& named = stacks.place(place);
  const std::string& more = !named.code.empty() || named.line == 0 ? named.code : named.function;
  return fmt::format("{}{}{}", stacks.name_of(place), more.empty() ? "" : "  ",
                     as_one_short_line(more));
}

void add_line_rows(std::string& text, const StackTree& stacks, const Breakdown& breakdown,
                   std::size_t rows) {
  std::size_t rest = breakdown.recorded_bytes;
  for (const Breakdown::Line& line :
       std::span(breakdown.lines).first(std::min(rows, breakdown.lines.size()))) {
    if (line.bytes < breakdown.recorded_bytes / 200) break;
    add_row(text, "  {:>10}  {}", format_bytes(line.bytes), plain_line(stacks, line.place));
    rest -= line.bytes;
  }
  if (rest != 0) add_row(text, "  {:>10}  other lines", format_bytes(rest));
}

std::vector<const Process*> present_processes(const Job& job) {
  if (!job.is_running()) return Job::alive_at_end(job.groups);
  std::vector<const Process*> running;
  for (const Process& process : job.processes) {
    if (process.journal.is_running) running.push_back(&process);
  }
  return running;
}

}  // namespace

std::string subject_of(const Job& job) {
  const std::size_t count = job.processes.size();
  return fmt::format("{}: {} process{}, at most {}, under {}", job.groups[job.leader().group].title,
                     count, count == 1 ? "" : "es", format_bytes(job.peak_bytes()),
                     limit_of(job.leader()));
}

std::vector<Finding> findings_of(const Job& job) {
  std::vector<Finding> findings{judge_ending(job)};
  std::ranges::move(judge_piles(job, piles_of(job)), std::back_inserter(findings));
  std::ranges::move(judge_recording(job), std::back_inserter(findings));
  return findings;
}

std::string job_text(const Job& job) {
  constexpr std::size_t kLines = 8;
  std::string text = printable(subject_of(job));
  for (const Finding& finding : findings_of(job)) text.append("\n\n").append(to_text(finding));
  if (job.processes.size() > 1) text += "\n\nProcesses, and the most that one had";
  for (const Group& group :
       job.processes.size() > 1 ? std::span(job.groups) : std::span<const Group>()) {
    std::size_t most = 0;
    for (const Process* const process : group.processes)
      most = std::max(most, process->highest().own_bytes());
    add_row(text, "  {:>10}  {} x {}", format_bytes(most), group.processes.size(), group.title);
  }
  text += "\n\nLive at the peak";
  add_line_rows(text, job.stacks,
                Breakdown(job.stacks, job.alive_at_peak(job.groups), Moment::Peak), kLines);
  const Breakdown end(job.stacks, present_processes(job), Moment::End);
  text += job.is_running() ? "\n\nLive now" : "\n\nLive at the end";
  add_line_rows(text, job.stacks, end, kLines);
  text += "\n";
  for (const AccountRow& row : end.account) {
    if (row.bytes != 0U) text.append("\n").append(to_text(row));
  }
  return text;
}

void TopView::look_at(const Job& job) {
  constexpr std::size_t kLooksKept = 15;
  if (!looks_.empty() && job.length < looks_.back().time) looks_.clear();  // a new run
  Look& look = looks_.emplace_back(Look{job.length});
  for (const Breakdown::Line& line :
       Breakdown(job.stacks, present_processes(job), Moment::End).lines)
    look.bytes_by_line[plain_line(job.stacks, line.place)] += line.bytes;
  if (looks_.size() > kLooksKept) looks_.pop_front();
}

/// The least of a few looks leaves temporaries out.
std::map<std::string, double> TopView::rates(const Job& job) const {
  std::map<std::string, double> found;
  if (looks_.size() < 2 * kLooksCompared || !job.is_running()) {
    const std::vector<const Process*> present = present_processes(job);
    for (const Pile& pile : piles_of(job)) {
      if (!pile.rise.has_stopped && std::ranges::count(present, pile.process) != 0)
        found[plain_line(job.stacks, pile.place != 0 ? pile.place : pile.maker)] +=
            pile.rise.bytes_per_second;
    }
    return found;
  }
  const std::size_t recent = looks_.size() - kLooksCompared;
  const auto least_from = [&](std::size_t first, const std::string& line) {
    std::size_t least = SIZE_MAX;
    for (std::size_t index = first; index < first + kLooksCompared; ++index) {
      const auto entry = looks_[index].bytes_by_line.find(line);
      least = std::min(least, entry != looks_[index].bytes_by_line.end() ? entry->second : 0);
    }
    return least;
  };
  const auto seconds = static_cast<double>(looks_[recent].time - looks_[0].time + 1) / 1000;
  for (const auto& [line, bytes] : looks_.back().bytes_by_line) {
    const std::size_t growth = less(least_from(recent, line), least_from(0, line));
    if (growth >= (1 << 20)) found[line] = static_cast<double>(growth) / seconds;
  }
  return found;
}

std::string TopView::text(const Job& job, std::size_t rows) const {
  constexpr std::size_t kRowsOfHeadings = 11;
  std::vector<const Process*> present = present_processes(job);
  const Breakdown now(job.stacks, present, Moment::End);
  std::ranges::stable_sort(present, std::greater(),
                           [](const Process* one) { return one->header().latest.own_bytes(); });
  const std::size_t room = std::max<std::size_t>(less(rows, kRowsOfHeadings), 3);
  const std::size_t process_rows = std::min(present.size(), room / 3);

  std::string text = printable(subject_of(job));
  add_row(text, "{}", judge_ending(job).headline);
  text += "\n";
  add_row(text, "  {:>10}  {:>10}  {:>8}  {}", "MEMORY", "PEAK", "PROCESS", "COMMAND");
  for (const Process* const process : std::span(present).first(process_rows)) {
    add_row(text, "  {:>10}  {:>10}  {:>8}  {}", format_bytes(process->header().latest.own_bytes()),
            format_bytes(process->highest().own_bytes()), process->header().process,
            job.groups[process->group].title);
  }
  if (present.size() > process_rows) add_row(text, "  and {} more", present.size() - process_rows);

  std::vector<std::pair<double, std::string>> growing;
  for (const auto& [line, rate] : rates(job)) growing.emplace_back(rate, line);
  std::ranges::sort(growing, std::greater());
  growing.resize(std::min(growing.size(), room / 3));
  text += growing.empty() ? "\n\nNo line is growing" : "\n\nFastest-growing lines";
  for (const auto& [rate, line] : growing) add_row(text, "  {:>19}  {}", format_rate(rate), line);
  text += "\n\nLargest lines";
  add_line_rows(text, job.stacks, now, room - process_rows - growing.size());
  return text;
}

}  // namespace tenure::detail::job
