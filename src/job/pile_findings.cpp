#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "job/breakdown.hpp"
#include "job/findings.hpp"
#include "report/growth_findings.hpp"

namespace tenure::detail::job {
namespace {

/// The piles of one group that have one cause, the largest first.
struct Heap {
  std::vector<const Pile*> piles;
  std::map<const Process*, Rise> by_process;

  [[nodiscard]] std::pair<const Process*, Rise> worst() const {
    return *std::ranges::max_element(by_process, {},
                                     [](const auto& entry) { return entry.second.bytes; });
  }
};

std::vector<Heap> notable_heaps(std::span<const Pile> piles) {
  std::map<std::pair<std::size_t, Cause>, Heap> heaps;
  for (const Pile& pile : piles) {
    Heap& heap = heaps[{pile.process->group, pile.cause}];
    heap.piles.push_back(&pile);
    Rise& sum = heap.by_process[pile.process];
    sum.bytes += pile.rise.bytes;
    sum.bytes_per_second += pile.rise.bytes_per_second;
  }
  std::vector<Heap> notable;
  for (auto& [key, heap] : heaps) {
    if (heap.worst().second.bytes >= kNotableBytes) notable.push_back(std::move(heap));
  }
  std::ranges::stable_sort(notable, std::greater(),
                           [](const Heap& heap) { return heap.worst().second.bytes; });
  return notable;
}

std::string whereabouts_of(const StackTree& stacks, const Pile& pile) {
  if (pile.place == 0) return fmt::format("in many places, such as {}", stacks.quote(pile.maker));
  if (pile.maker == pile.place) return fmt::format("at {}", stacks.quote(pile.place));
  return fmt::format("at {}, by way of {}", stacks.quote(pile.place), stacks.name_of(pile.maker));
}

/// Sentences, with a space behind them.
std::string describe_heap(const Job& job, const Heap& heap) {
  constexpr std::size_t kMostLines = 3;
  const Pile& largest = *heap.piles.front();
  const auto [worst, rise] = heap.worst();
  std::string text = fmt::format("The largest part is {}, made {}. ", name_of(largest.kind),
                                 whereabouts_of(job.stacks, largest));
  if (largest.kind == journal::Kind::Mapping && largest.maker != largest.place)
    text +=
        "That is where a library's own allocator needed more, so what is kept may be made nearby. ";
  std::set<std::size_t> named{0, largest.place};
  for (const Pile* const pile : heap.piles) {
    if (named.size() <= kMostLines && pile->rise.bytes >= largest.rise.bytes / 20 &&
        named.insert(pile->place).second)
      text += fmt::format("More is made at {}. ", job.stacks.quote(pile->place));
  }
  if (heap.by_process.size() == 1)
    return text + fmt::format("{} has gained {}. ", worst->name(), format_bytes(rise.bytes));
  return text + fmt::format("{} processes of {} have gained up to {} each. ",
                            heap.by_process.size(), job.groups[worst->group].title,
                            format_bytes(rise.bytes));
}

/// Little beside the process's size may be a cache that is nearly full.
Finding leak_finding(const Job& job, const Heap& heap) {
  const Cause cause = heap.piles.front()->cause;
  const auto [worst, rise] = heap.worst();
  const bool is_slight = rise.bytes < worst->highest().resident_bytes() / 50;
  const bool is_native = job.stacks.place(heap.piles.front()->maker).is_native;
  const std::string_view remedy =
      cause == Cause::Unknown && is_native
          ? "Look for blocks that are never freed, and for a container that only grows."
          : explanation_of(cause).remedy;
  return {"growth", is_slight ? Finding::Tone::Note : Finding::Tone::Warning,
          fmt::format("Memory keeps growing, by {}{}.", format_rate(rise.bytes_per_second),
                      explanation_of(cause).where),
          describe_heap(job, heap).append(remedy), key_of(cause)};
}

void judge_unrecorded(const Group& group, std::vector<Finding>& findings) {
  const auto judge = [&](auto rise_in, const char* topic, const char* what, auto advice_for) {
    for (const Process* const process : group.processes) {
      const std::optional<Rise> rise = rise_in(*process);
      if (!rise || rise->has_stopped || rise->bytes < kAlarmingBytes) continue;
      findings.push_back(
          {topic, Finding::Tone::Warning,
           fmt::format("{} keeps growing, by {}.", what, format_rate(rise->bytes_per_second)),
           fmt::format("{} has gained {}. {}", process->name(), format_bytes(rise->bytes),
                       advice_for(*process))});
      return;
    }
  };
  judge(unexplained_rise_of, "heap", "Memory that no line explains", [](const Process& process) {
    return process.header().is_forked != 0 ? "A forked process copies each page of its parent's "
                                             "that it writes to, and Python writes to "
                                             "every object that it reads. Keep large data in a "
                                             "NumPy array, not in a list of objects."
                                           : "Look for threads that never end, and for a library "
                                             "that takes memory without libc.";
  });
  judge(shared_rise_of, "shared", "Shared memory", [](const Process& /*process*/) {
    return "Look for kept batches from DataLoader workers.";
  });
}

}  // namespace

std::vector<Finding> judge_piles(const Job& job, std::span<const Pile> piles) {
  std::vector<Finding> findings;
  std::string remarks;
  for (const Heap& heap : notable_heaps(piles)) {
    const Pile& largest = *heap.piles.front();
    const std::string bytes = format_bytes(heap.worst().second.bytes);
    if (is_leak(largest.cause)) {
      findings.push_back(leak_finding(job, heap));
    } else if (largest.cause == Cause::Stopped &&
               has_rested_since(*largest.process, largest.rise.stopped_at)) {
      findings.push_back(
          {"growth", Finding::Tone::Note,
           fmt::format("Memory grew by {} for as long as there was work.", bytes),
           describe_heap(job, heap) +
               "That is as it should be for a load. Otherwise it will go on with more work.",
           key_of(largest.cause)});
    } else {
      remarks += fmt::format(
          "{}{} piled up {}, and {}.", remarks.empty() ? "" : " ", bytes,
          whereabouts_of(job.stacks, largest),
          largest.cause == Cause::Stopped ? "that has stopped" : "was freed in the end");
    }
  }
  for (const Group& group : job.groups) judge_unrecorded(group, findings);
  std::ranges::stable_sort(findings, {}, &Finding::tone);
  if (findings.empty())
    findings.push_back({"steady", Finding::Tone::Good, "Nothing keeps growing.", remarks});
  return findings;
}

std::string format_rate(double bytes_per_second) {
  constexpr double kLeastShown = 100 << 10;
  constexpr double kMostShown = 1e18;
  const auto per = [&](double seconds) {
    return format_bytes(static_cast<std::size_t>(std::min(bytes_per_second * seconds, kMostShown)));
  };
  if (bytes_per_second >= kLeastShown) return per(1) + " a second";
  return 60 * bytes_per_second >= kLeastShown ? per(60) + " a minute" : per(3600) + " an hour";
}

}  // namespace tenure::detail::job
