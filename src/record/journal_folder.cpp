#include "record/journal_folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/clock.hpp"
#include "journal/files.hpp"
#include "os/folder_entries.hpp"
#include "record/memory_meter.hpp"

namespace tenure::detail::journal {
namespace {

/// Calls `visit(path)` for each journal whose name has that start. It does not allocate.
template <class Visit>
void for_each_journal(const std::string& folder, std::string_view start, Visit visit) {
  alignas(8) std::array<char, 1024> names{};
  std::array<char, 1024> path{};
  const int listing = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (listing < 0) return;
  for_each_entry(listing, names, [&](const char* entry) {
    const std::string_view name = entry;
    if (!name.starts_with(start) || !name.ends_with(kSuffix)) return;
    std::snprintf(path.data(), path.size(), "%s/%s", folder.c_str(), entry);
    visit(path.data());
  });
  close(listing);
}

std::optional<Status> read_status(const RegularFile& file) noexcept {
  Status status{};
  const bool is_whole =
      file.read({reinterpret_cast<char*>(&status), sizeof status}, 0).size() == sizeof status;
  return is_whole && status.magic == kMagic && status.version == kVersion ? std::optional(status)
                                                                          : std::nullopt;
}

}  // namespace

void prune_journals(const std::string& folder) {
  std::vector<std::string> paths;
  for_each_journal(folder, "", [&](const char* path) { paths.emplace_back(path); });
  std::size_t bytes = 0;
  for (const std::string& path : paths) {
    struct stat status {};
    bytes += stat(path.c_str(), &status) == 0 ? status.st_size : 0;
  }
  if (paths.size() <= kMostEndedJournals && bytes <= kMostEndedBytes) return;

  struct Ended {
    bool is_special;
    std::int64_t ended_ms;
    std::uint64_t peak_bytes;
    std::size_t file_bytes;
    const char* path;
  };
  std::vector<Ended> ended;
  for (const std::string& path : paths) {
    const RegularFile file(path.c_str());
    const std::optional<Status> header = read_status(file);
    if (!header || file.is_being_written()) continue;
    const bool was_killed = header->ending == Ending::OutOfMemory ||
                            (header->ending == Ending::Unknown && header->is_leader != 0) ||
                            (header->ending == Ending::Signal && header->status != SIGTERM);
    ended.push_back({was_killed, header->started_ms + static_cast<std::int64_t>(header->updated_ms),
                     header->peak_bytes, file.bytes(), path.c_str()});
  }
  constexpr std::size_t kLargestKept = 8;
  std::ranges::sort(ended, std::greater(),
                    [](const Ended& one) { return std::pair(one.peak_bytes, one.ended_ms); });
  for (Ended& large : std::span(ended).first(std::min(ended.size(), kLargestKept)))
    large.is_special = true;
  std::ranges::sort(ended, std::greater(),
                    [](const Ended& one) { return std::pair(one.is_special, one.ended_ms); });

  // It makes room for many, so that the next processes need not look so closely.
  std::size_t count = bytes = 0;
  bool has_deleted = false;
  for (const Ended& one : ended) {
    bytes += one.file_bytes;
    if (++count > kMostEndedJournals / 4 * 3 || bytes > kMostEndedBytes / 4 * 3)
      has_deleted |= unlink(one.path) == 0;
  }
  if (!has_deleted) return;
  const std::string mark = std::string(folder).append("/").append(kPrunedMark);
  mknod(mark.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
  utimensat(AT_FDCWD, mark.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

void note_fatal_signal(const std::string& folder, std::uint64_t run, pid_t child,
                       int signal) noexcept {
  std::array<char, 16> start{};
  std::snprintf(start.data(), start.size(), "%d-", child);
  for_each_journal(folder, start.data(), [&](const char* path) {
    const RegularFile file(path, O_RDWR);
    std::optional<Status> header = read_status(file);
    if (!header || header->run != run || header->ending != Ending::Unknown) return;
    const bool was_out_of_memory =
        signal == SIGKILL && count_kills_of_machine() > header->machines_kills;
    header->ending = was_out_of_memory ? Ending::OutOfMemory : Ending::Signal;
    header->status = signal;
    const std::int64_t lifetime_ms = milliseconds_of(CLOCK_REALTIME) - header->started_ms;
    header->updated_ms = std::max(lifetime_ms, static_cast<std::int64_t>(header->updated_ms));
    syscall(SYS_pwrite64, file.descriptor(), &*header, sizeof *header, 0L);
  });
}

}  // namespace tenure::detail::journal
