#include "job/breakdown.hpp"

#include <algorithm>
#include <array>

#include "base/align.hpp"

namespace tenure::detail::job {
namespace {

using journal::in_bytes;

struct Sums {
  std::size_t resident = 0, absent = 0, spare = 0, inherited = 0, unexplained = 0, files = 0,
              shared = 0;

  void add(const journal::Sample& sample, std::size_t recorded_bytes, std::size_t inherited_bytes) {
    std::size_t rest = less(in_bytes(sample.anonymous), recorded_bytes);
    resident += sample.resident_bytes();
    absent += less(recorded_bytes, in_bytes(sample.anonymous));
    const std::size_t from_parent = std::min(rest, inherited_bytes);
    inherited += from_parent;
    rest -= from_parent;
    const std::size_t kept = std::min(rest, in_bytes(sample.spare));
    spare += kept;
    unexplained += rest - kept;
    files += in_bytes(sample.files);
    shared += in_bytes(sample.shared);
  }
};

}  // namespace

Breakdown::Breakdown(const StackTree& stacks, std::span<const Process* const> processes,
                     Moment moment) {
  std::map<std::size_t, Line> by_place;
  std::map<std::size_t, std::size_t> largest_site;
  Sums sums;
  for (const Process* const process : processes) {
    std::size_t own_bytes = 0;
    // One that is killed, or still running, may be filling a block that is yet to make a peak.
    const journal::Header& header = process->header();
    const bool is_end = moment == Moment::End || (header.ending != journal::Ending::Exit &&
                                                  header.live_bytes > header.peak_bytes);
    for (const journal::SiteRecord& site : process->journal.sites) {
      const auto [bytes, blocks] = is_end ? site.live : site.at_peak(header);
      if (bytes == 0) continue;
      const StackTree::Node& node = stacks.node(site.node);
      Line& line = by_place[node.line];
      line.place = node.line, line.bytes += bytes, line.blocks += blocks;
      if (bytes > largest_site[node.line]) largest_site[node.line] = bytes, line.maker = node.maker;
      line.kinds.add(site.kind, bytes);
      bytes_by_node[site.node] += bytes;
      own_bytes += bytes;
    }
    sums.add(moment == Moment::Peak ? process->highest() : process->header().latest, own_bytes,
             process->header().inherited_bytes);
    recorded_bytes += own_bytes;
  }
  for (const auto& [place, line] : by_place) lines.push_back(line);
  std::ranges::stable_sort(lines, std::greater(), &Line::bytes);
  account = {
      {"resident_bytes", "resident", sums.resident, "as the kernel counts it, in each process"},
      {"recorded_bytes", "recorded", recorded_bytes, "at all lines together"},
      {"absent_bytes", "not in RAM", sums.absent, "of that: untouched, or paged out"},
      {"spare_bytes", "spare", sums.spare, "kept for later by Tenure and by Python"},
      {"inherited_bytes", "inherited", sums.inherited, "by a fork; its lines are the parent's"},
      {"unexplained_bytes", "unexplained", sums.unexplained, "stacks, static data, gaps in heaps"},
      {"mapped_file_bytes", "mapped files", sums.files, "code and mapped data"},
      {"shared_bytes", "shared", sums.shared, "shared memory"}};
}

const char* key_of(journal::Kind kind) {
  constexpr std::array kKeys = {"large", "small", "objects", "mappings"};
  return kKeys.at(static_cast<std::size_t>(kind));
}

const char* name_of(journal::Kind kind) {
  constexpr std::array kNames = {"large blocks", "small blocks", "Python's objects", "mappings"};
  return kNames.at(static_cast<std::size_t>(kind));
}

}  // namespace tenure::detail::job
