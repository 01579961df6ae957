#include "device/page_file.hpp"

#include <tenure/base/bytes.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>

namespace tenure::detail {
namespace {

std::filesystem::path disk_directory(const std::filesystem::path& chosen) {
  const char* const temporary = std::getenv("TMPDIR");
  std::filesystem::path directory = chosen;
  if (directory.empty()) {
    directory = temporary != nullptr && *temporary != '\0' ? temporary : "/var/tmp";
  }
  struct statfs system {};
  if (statfs(directory.c_str(), &system) == 0 &&
      (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC)) {
    throw std::invalid_argument(
        fmt::format("cannot page to '{}', which is on tmpfs and so in RAM itself; set `directory` "
                    "or TMPDIR to one on a disk",
                    directory.string()));
  }
  return directory;
}

}  // namespace

PageFile::PageFile(const std::filesystem::path& directory)
    : file_(BackingFile::Kind::Nameless, disk_directory(directory)),
      is_direct_(fcntl(file_.descriptor(), F_SETFL, O_DIRECT) == 0) {}

int PageFile::transfer(Direction direction, std::span<std::byte> memory,
                       std::size_t offset) const noexcept {
  const int file = file_.descriptor();
  for (std::size_t done = 0; done < memory.size();) {
    const std::span<std::byte> rest = memory.subspan(done);
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t moved = direction == Direction::Write ? pwrite(file, rest.data(), rest.size(), at)
                                                        : pread(file, rest.data(), rest.size(), at);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved < 0 ? errno : EIO;
    done += static_cast<std::size_t>(moved);
  }
  if (is_direct_) return 0;
  // Otherwise a write could still fail later, and the cache would hold the RAM that we gave up.
  if (direction == Direction::Write && fdatasync(file) != 0) return errno;
  posix_fadvise(file, static_cast<off_t>(offset), static_cast<off_t>(memory.size()),
                POSIX_FADV_DONTNEED);
  return 0;
}

void PageFile::fail(Direction direction, std::size_t bytes, int error) const {
  const bool is_full = error == ENOSPC || error == EDQUOT;
  file_.fail(error,
             direction == Direction::Write ? fmt::format("page {} out to", format_bytes(bytes))
                                           : fmt::format("page {} in from", format_bytes(bytes)),
             error == EFBIG ? "raise `ulimit -f` or `ram_budget`"
             : is_full      ? "free some space there, or set `directory` to one on a larger disk"
                            : "check that disk, or set `directory` to one on another");
}

}  // namespace tenure::detail
