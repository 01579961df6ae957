#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "job/breakdown.hpp"
#include "job/findings.hpp"

namespace tenure::detail::job {
namespace {

using journal::Ending;

/// A parent ends its workers with these in the ordinary way.
bool is_request_to_end(int signal) {
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGPIPE ||
         signal == SIGQUIT;
}

bool was_cut_short(const Job& job, const Process& process) {
  const std::string_view ending = ending_of(process);
  if (ending == "signal") return !is_request_to_end(process.header().status);
  if (ending != "unknown") return ending.ends_with("out_of_memory");
  // Nobody may have waited for a small helper that was ended in the ordinary way.
  return ending_of(job.leader()) == "unknown" ||
         process.highest().own_bytes() >= job.leader().highest().own_bytes();
}

int gravity_of(const Process& process) {
  const std::string_view ending = ending_of(process);
  return ending.ends_with("out_of_memory") ? 2 : ending == "signal" ? 1 : 0;
}

std::string describe_holdings(const Job& job, const Process& process) {
  const Process* const only = &process;
  const Breakdown end(job.stacks, {&only, 1}, Moment::End);
  std::string text =
      fmt::format("It was last seen with {}, under {}.",
                  format_bytes(process.header().latest.resident_bytes()), limit_of(process));
  for (std::size_t rank = 0; rank < std::min<std::size_t>(end.lines.size(), 2); ++rank) {
    const Breakdown::Line& line = end.lines[rank];
    if (rank != 0 && line.bytes < end.lines[0].bytes / 4) break;
    text += fmt::format(" The {}, {}, was made at {}.", rank == 0 ? "largest part" : "next",
                        format_bytes(line.bytes), job.stacks.quote(line.place));
  }
  return text;
}

const char* remedy_under(journal::Limit limit) {
  return limit == journal::Limit::Machine
             ? " Under `tenure run --memory SIZE`, it would page to disk instead."
         : limit == journal::Limit::Container
             ? " Under `tenure run --memory auto`, it would page to disk instead."
             : " Paging did not save it. Look for a line of Tenure's in its error output, which "
               "says why.";
}

Finding judge_death(const Job& job, const std::vector<const Process*>& dead) {
  const Process& victim = *std::ranges::max(dead, {}, [](const Process* one) {
    return std::pair(gravity_of(*one), one->header().live_bytes);
  });
  const std::string_view ending = ending_of(victim);
  // A program that exits without libc, as Go's do, leaves no word either. Python never does that.
  const auto is_python = [](const journal::Journal::Frame& frame) { return frame.line != 0; };
  const bool may_have_exited =
      ending == "unknown" && std::ranges::none_of(victim.journal.frames, is_python);
  const std::string fate =
      ending == "out_of_memory"          ? "was killed for lack of memory"
      : ending == "likely_out_of_memory" ? "was killed, most likely for lack of memory,"
      : ending == "signal" ? fmt::format("was ended by signal {} ({})", victim.header().status,
                                         strsignal(victim.header().status))
      : may_have_exited    ? "ended"
                           : "was most likely ended by a signal";
  std::string detail = describe_holdings(job, victim);
  if (may_have_exited)
    detail += " Either a signal ended it, or it exited without libc, as Go's programs do.";
  if (dead.size() > 1)
    detail += fmt::format(" {} other process{} cut short too.", dead.size() - 1,
                          dead.size() == 2 ? " was" : "es were");
  if (ending.ends_with("out_of_memory")) detail += remedy_under(victim.header().limit);
  return {"ending", ending == "unknown" ? Finding::Tone::Note : Finding::Tone::Warning,
          fmt::format("{} {} after {}.", victim.name(), fate, format_time(victim.end)), detail};
}

}  // namespace

std::string_view ending_of(const Process& process) {
  constexpr auto kEndings =
      std::to_array<std::string_view>({"unknown", "exit", "exec", "signal", "out_of_memory"});
  if (process.journal.is_running) return "running";
  const Ending ending = process.header().ending;
  if (ending == Ending::Unknown && process.has_run_out()) return "likely_out_of_memory";
  return kEndings.at(static_cast<std::size_t>(ending));
}

std::string limit_of(const Process& process) {
  constexpr std::array kLimits = {"the machine's", "the container's limit of", "a cap of",
                                  "the container's limit of"};
  return fmt::format("{} {}", kLimits.at(static_cast<std::size_t>(process.header().limit)),
                     format_bytes(process.header().limit_bytes));
}

Finding judge_ending(const Job& job) {
  std::vector<const Process*> dead;
  for (const Process& process : job.processes) {
    if (was_cut_short(job, process)) dead.push_back(&process);
  }
  if (!dead.empty()) return judge_death(job, dead);
  const journal::Header& leader = job.leader().header();
  const std::string length = format_time(job.length);
  if (job.is_running())
    return {"ending", Finding::Tone::Note, fmt::format("The job has been running for {}.", length),
            ""};
  if (leader.is_leader == 0 || leader.ending != Ending::Exit) {
    return {"ending", Finding::Tone::Note, fmt::format("The recording ends after {}.", length),
            "The command itself is not recorded to its end. It may be linked statically."};
  }
  return {"ending", leader.status == 0 ? Finding::Tone::Good : Finding::Tone::Note,
          fmt::format("The job exited with code {} after {}.", leader.status, length), ""};
}

std::vector<Finding> judge_recording(const Job& job) {
  constexpr std::array kGaps = {
      "", "the disk was full, so new stacks are missing. Record to a disk with more room",
      "its journal was full, so new stacks are missing",
      "it confined itself with seccomp, and is recorded up to then"};
  std::vector<Finding> findings;
  const auto lacking = std::ranges::find_if(job.processes, [](const Process& one) {
    return one.header().gap != journal::Gap::None || one.journal.is_torn;
  });
  if (lacking != job.processes.end()) {
    findings.push_back(
        {"recording", Finding::Tone::Note, "The recording is not whole.",
         fmt::format("For {}, {}.", lacking->name(),
                     lacking->journal.is_torn
                         ? "the journal is cut short or damaged, and is read up to there"
                         : kGaps.at(static_cast<std::size_t>(lacking->header().gap)))});
  }
  if (job.unreadable_journals != 0 && !job.is_running()) {
    findings.push_back(
        {"recording", Finding::Tone::Note,
         fmt::format("{} of the folder's journals cannot be read.", job.unreadable_journals),
         "A journal that is cut short or damaged in its header is left out."});
  }
  if (job.may_be_pruned) {
    findings.push_back(
        {"recording", Finding::Tone::Note, "Older processes may be missing.",
         "The folder was full. It has kept the latest, the largest and those that were killed."});
  }
  if (job.killed_run != 0) {
    findings.push_back({"runs", Finding::Tone::Note, "Another run in this folder was killed.",
                        fmt::format("Add `--run {}` to see it.", job.killed_run)});
  }
  return findings;
}

}  // namespace tenure::detail::job
