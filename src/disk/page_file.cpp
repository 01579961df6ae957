#include "disk/page_file.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>

namespace tenure::detail {

std::filesystem::path PageFile::directory_for(const std::filesystem::path& chosen) {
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

PageFile::PageFile(const std::filesystem::path& directory)
    : file_(BackingFile::Kind::Nameless, directory_for(directory)),
      disk_file_(DiskFile::bypassing_cache(file_.descriptor())) {}

void PageFile::fail(DiskFile::Direction direction, std::size_t bytes, int error) const {
  const bool is_full = error == ENOSPC || error == EDQUOT;
  file_.fail(error,
             direction == DiskFile::Direction::Write
                 ? fmt::format("page {} out to", format_bytes(bytes))
                 : fmt::format("page {} in from", format_bytes(bytes)),
             error == EFBIG ? "raise `ulimit -f` or `ram_budget`"
             : is_full      ? "free some space there, or set `directory` to one on a larger disk"
                            : "check that disk, or set `directory` to one on another");
}

}  // namespace tenure::detail
