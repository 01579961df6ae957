#include "journal/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>
#include <system_error>
#include <unordered_map>

#include "base/align.hpp"
#include "journal/files.hpp"

namespace tenure::detail::journal {
namespace {

// No writer reaches these, and sums of figures below them cannot overflow.
constexpr std::uint64_t kLatestMs = std::uint64_t{1} << 44;
constexpr std::uint64_t kMostCounted = std::uint64_t{1} << 44;
constexpr std::size_t kDeepestStack = 256;
constexpr std::size_t kMostTextBytes = 4 * kMostBytes;

template <class Record>
std::optional<Record> record_in(std::string_view bytes) {
  if (bytes.size() < sizeof(Record)) return std::nullopt;
  Record record{};
  bytes.copy(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

std::optional<Header> parse_header(std::string_view bytes) {
  if (!bytes.starts_with(std::string_view(kMagic.data(), kMagic.size()))) return std::nullopt;
  const std::uint32_t version = record_in<std::uint32_t>(bytes.substr(kMagic.size())).value_or(0);
  if (version > kVersion) {
    throw std::invalid_argument(
        fmt::format("a journal has version {}, and this Tenure reads up to {}; install a later one",
                    version, kVersion));
  }
  const std::optional<Header> header = record_in<Header>(bytes);
  const bool is_valid = header && version != 0 && header->samples.is_valid() &&
                        static_cast<std::uint64_t>(header->started_ms) < kLatestMs &&
                        header->updated_ms < kLatestMs && header->ending <= Ending::OutOfMemory &&
                        header->gap <= Gap::Confined && header->limit <= Limit::PagedContainer;
  return is_valid ? header : std::nullopt;
}

class RecordParser {
 public:
  explicit RecordParser(Journal& journal) : journal_(journal) {}

  /// Returns false for a record that is damaged.
  bool add(Id id, RecordType type, std::string_view bytes) {
    switch (type) {
      case RecordType::None:
        return false;
      case RecordType::Text:
        return texts_[id] = bytes.substr(sizeof(RecordStart)), true;
      case RecordType::Frame:
        return add_frame(id, record_in<FrameRecord>(bytes));
      case RecordType::Node:
        return add_node(id, record_in<NodeRecord>(bytes));
      case RecordType::Site:
        return add_site(record_in<SiteRecord>(bytes));
    }
    return false;
  }

 private:
  bool add_frame(Id id, const std::optional<FrameRecord>& record) {
    if (!record) return false;
    for (const Id text : {record->file, record->function, record->code}) {
      if (!texts_.contains(text)) return false;
      text_bytes_ += texts_[text].size();
    }
    if (text_bytes_ > kMostTextBytes) return false;
    frames_[id] = journal_.frames.size();
    journal_.frames.push_back({std::string(texts_[record->file]),
                               std::string(texts_[record->function]),
                               std::string(texts_[record->code]), record->line,
                               record->is_native != 0, record->offset, record->fingerprint});
    return true;
  }

  bool add_node(Id id, const std::optional<NodeRecord>& record) {
    if (!record || !nodes_.contains(record->caller) || !frames_.contains(record->frame))
      return false;
    const std::size_t caller = nodes_[record->caller];
    if (depths_[caller] == kDeepestStack) return false;
    nodes_[id] = journal_.nodes.size();
    journal_.nodes.push_back({caller, frames_[record->frame]});
    depths_.push_back(depths_[caller] + 1);
    return true;
  }

  bool add_site(std::optional<SiteRecord> site) {
    if (!site || !nodes_.contains(site->node) || site->kind > Kind::Mapping ||
        !site->floors.is_valid() ||
        std::max({site->live.bytes, site->live.blocks, site->saved.bytes, site->saved.blocks,
                  site->longest_block_bytes}) > kMostCounted)
      return false;
    site->node = static_cast<Id>(nodes_[site->node]);
    journal_.sites.push_back(*site);
    return true;
  }

  Journal& journal_;
  std::unordered_map<Id, std::string_view> texts_{{0, ""}};
  std::unordered_map<Id, std::size_t> frames_;
  std::unordered_map<Id, std::size_t> nodes_{{0, 0}};
  std::vector<std::size_t> depths_{0};
  std::size_t text_bytes_ = 0;
};

/// A running process goes on while it is read, so a site can be ahead of the header.
void align_histories(Journal& journal) {
  Header& header = journal.header;
  const auto reach = [&](const auto& history) {
    if (history.count != 0)
      header.updated_ms = std::max(header.updated_ms, (history.count - 1) * history.window_ms());
  };
  reach(header.samples);
  for (const SiteRecord& site : journal.sites) reach(site.floors);
  header.samples.advance(header.updated_ms, header.latest);
  for (SiteRecord& site : journal.sites)
    site.floors.advance(header.updated_ms, in_kibibytes(site.live.bytes));
}

std::vector<std::filesystem::path> journals_in(const std::filesystem::path& path) {
  if (!std::filesystem::is_directory(path)) return {path};
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    if (entry.path().extension() == kSuffix) paths.push_back(entry.path());
  }
  if (!error) return paths;
  throw std::invalid_argument(fmt::format("cannot read '{}' ({}); only the job's user may",
                                          path.string(), error.message()));
}

/// Nothing also if it has just been deleted.
std::optional<Journal> read_journal(const std::filesystem::path& path, std::size_t most_bytes) {
  errno = 0;
  const RegularFile file(path.c_str());
  if (errno == EACCES) {
    throw std::invalid_argument(
        fmt::format("cannot read '{}'; run this as the job's user", path.string()));
  }
  const bool is_running = file.is_being_written();
  std::vector<char> bytes(std::min(file.bytes(), most_bytes));
  std::optional<Journal> journal = parse_journal(file.read(bytes, 0));
  if (journal) journal->is_running = is_running && journal->header.ending == Ending::Unknown;
  if (journal && is_running) journal->is_torn = false;
  return journal;
}

bool was_killed(const Journal& journal) {
  const Ending ending = journal.header.ending;
  return ending == Ending::OutOfMemory ||
         (journal.header.is_leader != 0 && !journal.is_running && ending == Ending::Unknown);
}

}  // namespace

std::optional<Journal> parse_journal(std::string_view bytes) {
  const std::optional<Header> header = parse_header(bytes);
  if (!header) return std::nullopt;
  Journal journal{
      .header = *header,
      .title = {header->title.data(), strnlen(header->title.data(), header->title.size())}};
  RecordParser parser(journal);
  bytes = bytes.substr(0, std::min<std::size_t>(header->used_bytes, kMostBytes));
  std::size_t at = sizeof(Header);
  while (at < bytes.size()) {
    const std::optional<RecordStart> start = record_in<RecordStart>(bytes.substr(at));
    if (!start || start->bytes < sizeof *start || at + start->bytes > bytes.size() ||
        !parser.add(static_cast<Id>(at), start->type, bytes.substr(at, start->bytes)))
      break;
    at += align_up(start->bytes, 8);
  }
  journal.is_torn = at < header->used_bytes;
  align_histories(journal);
  return journal;
}

Run read_run(const std::filesystem::path& path, std::size_t number) {
  struct Listed {
    std::pair<std::uint64_t, std::uint64_t>
        rank;  // the bytes of what is running, and its last time
    bool has_killed = false;
    std::vector<std::filesystem::path> paths;
  };
  Run run;
  std::map<std::uint64_t, Listed> by_number;
  for (const std::filesystem::path& file : journals_in(path)) {
    const std::optional<Journal> start = read_journal(file, sizeof(Header));
    run.unreadable_journals += !start && std::filesystem::exists(file) ? 1 : 0;
    if (!start) continue;
    Listed& listed = by_number[start->header.run];
    listed.rank.first += start->is_running ? 1 + start->header.peak_bytes : 0;
    listed.rank.second =
        std::max(listed.rank.second, start->header.started_ms + start->header.updated_ms);
    listed.has_killed |= was_killed(*start);
    listed.paths.push_back(file);
  }
  std::vector<Listed> runs;
  runs.reserve(by_number.size());
  for (auto& [key, listed] : by_number) runs.push_back(std::move(listed));
  std::ranges::sort(runs, std::greater(), &Listed::rank);
  if (!runs.empty() && (number == 0 || number > runs.size())) {
    throw std::invalid_argument(fmt::format("'{}' has {} run{}; give --run a number up to that",
                                            path.string(), runs.size(),
                                            runs.size() == 1 ? "" : "s"));
  }
  run.runs_in_folder = runs.size();
  for (std::size_t other = runs.size(); other != 0; --other) {
    if (other != number && runs[other - 1].has_killed) run.killed_run = other;
    if (other != number) continue;
    for (const std::filesystem::path& file : runs[other - 1].paths) {
      if (auto journal = read_journal(file, kMostBytes))
        run.journals.push_back(std::move(*journal));
    }
  }
  if (run.journals.empty()) {
    throw std::invalid_argument(fmt::format(
        "'{}' has no {}journal; make a recording with `tenure run --record DIR -- COMMAND`",
        path.string(), run.unreadable_journals != 0 ? "readable " : ""));
  }
  std::ranges::sort(run.journals, {}, [](const Journal& one) {
    return std::pair(one.header.started_ms, one.header.process);
  });
  struct stat mark {};
  run.may_be_pruned = stat((path / kPrunedMark).c_str(), &mark) == 0 &&
                      mark.st_mtime >= run.journals.front().header.started_ms / 1000;
  return run;
}

}  // namespace tenure::detail::journal
