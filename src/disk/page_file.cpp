#include "disk/page_file.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>

namespace tenure::detail {

namespace {

[[noreturn]] void refuse_directory_in_ram(const std::filesystem::path& directory) {
  throw std::invalid_argument(
      fmt::format("cannot page to '{}', which is on tmpfs and so in RAM itself; set `directory` "
                  "or TMPDIR to one on a disk",
                  directory.string()));
}

/// An overlay hides the type of the layer that it writes to. But only a file system in RAM gives
/// space to a hole that is merely read through a mapping. The file must be empty, and stays so.
bool is_on_overlay_in_ram(int file) noexcept {
  struct statfs system {};
  struct stat before {};
  struct stat after {};
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (fstatfs(file, &system) != 0 || system.f_type != OVERLAYFS_SUPER_MAGIC ||
      limit.rlim_cur == 0 || ftruncate(file, 1) != 0 || fstat(file, &before) != 0) {
    return false;
  }
  void* const hole = mmap(nullptr, 1, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
  const bool has_grown = fstat(file, &after) == 0 && after.st_blocks > before.st_blocks;
  if (hole != MAP_FAILED) munmap(hole, 1);
  return ftruncate(file, 0) == 0 && has_grown;
}

}  // namespace

std::filesystem::path PageFile::directory_for(const std::filesystem::path& chosen) {
  const char* const temporary = std::getenv("TMPDIR");
  std::filesystem::path directory = chosen;
  if (directory.empty()) {
    directory = temporary != nullptr && *temporary != '\0' ? temporary : "/var/tmp";
  }
  struct statfs system {};
  if (statfs(directory.c_str(), &system) == 0 &&
      (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC)) {
    refuse_directory_in_ram(directory);
  }
  return directory;
}

PageFile::PageFile(const std::filesystem::path& directory)
    : file_(BackingFile::Kind::Nameless, directory_for(directory)),
      disk_file_(DiskFile::bypassing_cache(file_.descriptor())) {
  if (is_on_overlay_in_ram(file_.descriptor())) refuse_directory_in_ram(directory_for(directory));
}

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
