#include "device/memory_cgroup.hpp"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "base/align.hpp"
#include "device/kernel_file.hpp"

namespace tenure::detail {
namespace {

/// Writes the parts one after the other, as a C string that is cut short if need be.
const char* join(std::span<char> buffer, std::initializer_list<std::string_view> parts) noexcept {
  std::size_t length = 0;
  for (const std::string_view part : parts) {
    const std::size_t taken = std::min(part.size(), buffer.size() - 1 - length);
    std::copy_n(part.begin(), taken, buffer.data() + length);
    length += taken;
  }
  buffer[length] = '\0';
  return buffer.data();
}

/// Takes the text before the next separator, or all that is left.
std::string_view take_until(std::string_view& text, char separator) noexcept {
  const std::string_view taken(text.begin(), std::find(text.begin(), text.end(), separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

/// The path on the line of /proc/self/cgroup that lists this controller. A line reads
/// NUMBER:CONTROLLER,CONTROLLER:PATH, and that of version 2 has an empty list.
std::optional<std::string_view> path_of(std::string_view lines,
                                        std::string_view controller) noexcept {
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    take_until(line, ':');
    std::string_view controllers = take_until(line, ':');
    do {
      if (take_until(controllers, ',') == controller) return line;
    } while (!controllers.empty());
  }
  return std::nullopt;
}

}  // namespace

MemoryCgroup::MemoryCgroup(std::string_view root) noexcept {
  std::array<char, 4096> buffer{};
  const std::string_view lines =
      read_kernel_file(join(folder_, {root, "/proc/self/cgroup"}), buffer);
  const std::optional<std::string_view> old_path = path_of(lines, "memory");
  is_version_1_ = old_path.has_value();
  const std::string_view mount = is_version_1_ ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup";
  const std::string_view path = old_path.value_or(path_of(lines, "").value_or(""));
  const std::string_view folder = join(folder_, {root, mount, path == "/" ? "" : path});

  // Up to the mount itself, which in a container is its own cgroup, whatever the path says.
  const std::size_t mount_length = root.size() + mount.size();
  for (std::size_t length = folder.size(); length >= mount_length && length <= folder.size();
       length = folder.rfind('/', length - 1)) {
    std::size_t limit = limit_of(length);
    if (length == mount_length) limit = std::min(limit, limit_of_hidden_ancestors(length));
    if (limit < kMaxBytes && limit_count_ < limits_.size()) {
      limits_[limit_count_++] = {length, limit};
    }
  }
}

MemoryCgroup::Room MemoryCgroup::room(std::size_t coming_bytes) const noexcept {
  Room room;
  for (const Limit& limit : std::span(limits_).first(limit_count_)) {
    const std::size_t most = limit.bytes - limit.bytes / 10;
    std::size_t used = usage_of(limit.folder_length) + coming_bytes;
    if (used > most) used = less(used, reclaimable_of(limit.folder_length));
    room.least_bytes = std::min(room.least_bytes, less(limit.bytes, used));
    room.shortage_bytes = std::max(room.shortage_bytes, less(used, most));
  }
  return room;
}

std::optional<MemoryCgroup::Tightest> MemoryCgroup::tightest() const noexcept {
  if (limit_count_ == 0) return std::nullopt;
  // Of equal limits, the outermost has the most under it.
  const Limit* limit = limits_.data();
  for (const Limit& other : std::span(limits_).first(limit_count_)) {
    if (other.bytes <= limit->bytes) limit = &other;
  }
  return Tightest{limit->bytes, {folder_.data(), limit->folder_length}, is_version_1_};
}

std::size_t MemoryCgroup::caches_in(std::string_view stat, bool is_version_1) noexcept {
  if (is_version_1)
    return number_in(stat, "\ntotal_active_file ", 0) +
           number_in(stat, "\ntotal_inactive_file ", 0);
  return number_in(stat, "\nactive_file ", 0) + number_in(stat, "\ninactive_file ", 0) +
         number_in(stat, "\nslab_reclaimable ", 0);
}

std::size_t MemoryCgroup::usage_of(std::size_t folder_length) const noexcept {
  return read_number(folder_length, is_version_1_ ? "memory.usage_in_bytes" : "memory.current", 0);
}

std::size_t MemoryCgroup::reclaimable_of(std::size_t folder_length) const noexcept {
  std::array<char, 4096> buffer{};
  const std::string_view stat = read(folder_length, "memory.stat", buffer);
  // Version 1 does not divide the kernel's memory by kind. Little but its caches ever grows large.
  return caches_in(stat, is_version_1_) +
         (is_version_1_ ? read_number(folder_length, "memory.kmem.usage_in_bytes", 0) : 0);
}

/// A container sees no cgroup above its own. Only version 1 tells of their limits.
std::size_t MemoryCgroup::limit_of_hidden_ancestors(std::size_t mount_length) const noexcept {
  if (!is_version_1_) return SIZE_MAX;
  std::array<char, 4096> buffer{};
  return number_in(read(mount_length, "memory.stat", buffer), "\nhierarchical_memory_limit ",
                   SIZE_MAX);
}

std::string_view MemoryCgroup::read(std::size_t folder_length, std::string_view name,
                                    std::span<char> buffer) const noexcept {
  decltype(folder_) path{};
  return read_kernel_file(join(path, {{folder_.data(), folder_length}, "/", name}), buffer);
}

std::size_t MemoryCgroup::read_number(std::size_t folder_length, std::string_view name,
                                      std::size_t otherwise) const noexcept {
  std::array<char, 32> buffer{};
  return number_in(read(folder_length, name, buffer), "", otherwise);
}

/// Without a limit, version 1 gives a huge number and version 2 the word "max".
std::size_t MemoryCgroup::limit_of(std::size_t folder_length) const noexcept {
  if (is_version_1_) return read_number(folder_length, "memory.limit_in_bytes", SIZE_MAX);
  return std::min(read_number(folder_length, "memory.max", SIZE_MAX),
                  read_number(folder_length, "memory.high", SIZE_MAX));
}

}  // namespace tenure::detail
