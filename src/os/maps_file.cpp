#include "os/maps_file.hpp"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

namespace tenure::detail {
namespace {

/// The kernel's `procmap_query`, from Linux 6.11 on.
struct MappingQuery {
  static constexpr std::uint64_t kCoveringOrNext = 0x10;
  static constexpr std::uint64_t kIsShared = 8;  // the three bits below it are as PROT_*

  std::uint64_t size = sizeof(MappingQuery);
  std::uint64_t flags = kCoveringOrNext;
  std::uint64_t address = 0;
  std::uint64_t start = 0, end = 0, access = 0, page_bytes = 0, offset = 0, inode = 0;
  std::uint32_t major = 0, minor = 0, name_bytes = 0, build_id_bytes = 0;
  std::uint64_t name = 0, build_id = 0;
};

bool is_name_of_copy(std::string_view name) noexcept {
  constexpr std::string_view kStart = "/memfd:";
  return name.starts_with(kStart) && name.substr(kStart.size()).starts_with(kNameOfCopies);
}

/// Names are slow to make, so it asks only for those of files that have no disk.
bool is_copy(int file, const MappingQuery& found) noexcept {
  if (found.inode == 0 || found.major != 0) return false;
  std::array<char, 48> name{};
  MappingQuery query{.address = found.start, .name_bytes = name.size(), .name = address_of(&name)};
  return syscall(SYS_ioctl, file, _IOWR('f', 17, MappingQuery), &query) == 0 &&
         is_name_of_copy(name.data());
}

std::optional<std::size_t> query_mappings(int file, Extent range,
                                          std::span<Mapping> found) noexcept {
  std::size_t count = 0;
  for (std::uintptr_t at = range.address; at < range.end() && count < found.size();) {
    MappingQuery query{.address = at};
    if (syscall(SYS_ioctl, file, _IOWR('f', 17, MappingQuery), &query) != 0)
      return errno == ENOENT ? std::optional(count) : std::nullopt;
    if (query.start >= range.end()) break;
    const Mapping whole{.pages = {query.start, query.end - query.start},
                        .protection = static_cast<int>(query.access % MappingQuery::kIsShared),
                        .is_shared = (query.access & MappingQuery::kIsShared) != 0,
                        .is_copy = is_copy(file, query),
                        .file = {makedev(query.major, query.minor), query.inode},
                        .offset = query.offset};
    found[count++] = whole.within({at, range.end() - at});
    at = query.end;
  }
  return count;
}

/// A line reads "FIRST-END ACCESS OFFSET MAJOR:MINOR INODE NAME". The name is left in it.
Mapping take_mapping(std::string_view& line) noexcept {
  const auto take_field = [&](char separator) {
    const std::string_view field = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(line.find_first_not_of(separator, field.size()), line.size()));
    return field;
  };
  const auto take_number = [&](char separator, int base) {
    const std::string_view digits = take_field(separator);
    std::uint64_t number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    return number;
  };
  Mapping mapping;
  mapping.pages.address = take_number('-', 16);
  mapping.pages.bytes = take_number(' ', 16) - mapping.pages.address;
  for (const char letter : take_field(' ')) {
    mapping.protection |= letter == 'r'   ? PROT_READ
                          : letter == 'w' ? PROT_WRITE
                          : letter == 'x' ? PROT_EXEC
                                          : 0;
    mapping.is_shared |= letter == 's';
  }
  mapping.offset = take_number(' ', 16);
  const auto major = static_cast<unsigned>(take_number(':', 16));
  mapping.file.device = makedev(major, static_cast<unsigned>(take_number(' ', 16)));
  mapping.file.inode = take_number(' ', 10);
  mapping.is_copy = is_name_of_copy(line);
  return mapping;
}

}  // namespace

/// Calls `visit(mapping, name)` while that returns true.
template <class Visit>
bool MapsFile::read_lines(int file, Visit visit) noexcept {
  std::size_t unfinished = 0;  // the start of a line, at the start of the buffer
  for (long offset = 0;;) {
    const long length =
        syscall(SYS_pread64, file, text_.data() + unfinished, text_.size() - unfinished, offset);
    if (length <= 0) return length == 0 && offset != 0 && unfinished == 0;
    offset += length;
    std::string_view text(text_.data(), unfinished + static_cast<std::size_t>(length));
    for (std::size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      std::string_view line = text.substr(0, end);
      const Mapping mapping = take_mapping(line);
      if (!visit(mapping, line)) return true;
      text.remove_prefix(end + 1);
    }
    unfinished = text.size();
    std::copy(text.begin(), text.end(), text_.begin());
  }
}

std::optional<std::size_t> MapsFile::list(Extent range, std::span<Mapping> found) noexcept {
  std::optional<std::size_t> count;
  const bool has_read = use([&](int file) {
    count = query_mappings(file, range, found);
    if (count) return true;
    count = 0;
    std::uintptr_t at = range.address;
    return read_lines(file, [&](const Mapping& mapping, std::string_view /*name*/) {
      const Mapping part = mapping.within({at, range.end() - at});
      if (part.pages.bytes != 0) found[(*count)++] = part, at = part.pages.end();
      return *count < found.size() && mapping.pages.end() < range.end();
    });
  });
  return has_read ? count : std::nullopt;
}

bool MapsFile::for_each_named(
    const std::function<void(const Mapping&, std::string_view name)>& visit) noexcept {
  return use([&](int file) {
    return read_lines(file, [&](const Mapping& mapping, std::string_view name) {
      return visit(mapping, name), true;
    });
  });
}

}  // namespace tenure::detail
