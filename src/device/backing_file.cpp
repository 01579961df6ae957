#include "device/backing_file.hpp"

#include <tenure/base/bytes.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <utility>

#include "base/system_error.hpp"

namespace tenure::detail {
namespace {

struct stat status_of(int descriptor) noexcept {
  struct stat status {};
  fstat(descriptor, &status);
  return status;
}

}  // namespace

BackingFile::BackingFile(Kind kind, std::filesystem::path path)
    : kind_(kind), path_(std::move(path)) {
  if (kind == Kind::SharedMemory) {
    descriptor_ = memfd_create("tenure", MFD_CLOEXEC);
    if (descriptor_ < 0) fail(errno, "create", "check `ulimit -n`");
    return;
  }
  if (kind == Kind::Nameless) {
    // Not O_TMPFILE, which a container's overlayfs lacks before Linux 6.10.
    std::string name = path_ / "tenure-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) fail(errno, "create", "set `directory` or TMPDIR to a writable one");
    unlink(name.c_str());
    return;
  }

  descriptor_ = open(path_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  if (descriptor_ < 0)
    fail(errno, "open", "set `file` to a writable path in a directory that exists");
  if (!S_ISREG(status_of(descriptor_).st_mode)) {
    close(descriptor_);
    fail(EINVAL, "map", "set `file` to a regular file");
  }
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    const int error = errno;
    close(descriptor_);
    fail(error, "lock",
         "if it is in use by another workspace, destroy that one or use another file");
  }
}

BackingFile::~BackingFile() {
  // A forked child shares the lock. It must neither drop it, nor keep it after we have gone.
  if (kind_ == Kind::Named && !opener_.is_inherited()) flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

std::size_t BackingFile::size() const {
  return static_cast<std::size_t>(status_of(descriptor_).st_size);
}

void BackingFile::map(std::byte* address, std::size_t offset, std::size_t bytes) const {
  if (mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_,
           static_cast<off_t>(offset)) == MAP_FAILED) {
    fail(errno, "map", "use a local file system");
  }
}

void BackingFile::check_room(std::size_t offset, std::size_t bytes) const {
  const struct stat file = status_of(descriptor_);
  const auto file_bytes = static_cast<std::size_t>(file.st_size);
  const std::size_t end = offset + bytes;

  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (end > file_bytes && end > limit.rlim_cur) fail_to_allocate(EFBIG, bytes);

  struct statvfs disk {};
  if (fstatvfs(descriptor_, &disk) != 0 || disk.f_blocks == 0) return;
  const std::size_t inside_file = std::clamp(file_bytes, offset, end) - offset;
  const std::size_t perhaps_held =
      std::min(inside_file, static_cast<std::size_t>(file.st_blocks) * 512);
  if (bytes - perhaps_held > disk.f_bfree * disk.f_frsize) fail_to_allocate(ENOSPC, bytes);
}

void BackingFile::allocate(std::size_t offset, std::size_t bytes) const {
  check_room(offset, bytes);
  int error = EINTR;
  while (error == EINTR) {
    error = posix_fallocate(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(bytes));
  }
  if (error == 0) return;
  discard(offset, bytes);
  fail_to_allocate(error, bytes);
}

bool BackingFile::discard(std::size_t offset, std::size_t bytes) const noexcept {
  return kind_ == Kind::Named || opener_.is_inherited() ||
         fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                   static_cast<off_t>(offset), static_cast<off_t>(bytes)) == 0;
}

void BackingFile::fail_to_allocate(int error, std::size_t bytes) const {
  fail(error, fmt::format("reserve {} in", format_bytes(bytes)),
       error == EFBIG ? "raise `ulimit -f`, or ask for less"
                      : "free some space there, or use a larger disk");
}

void BackingFile::fail(int error, const std::string& action, const char* remedy) const {
  const std::string file = kind_ == Kind::SharedMemory ? "shared memory"
                           : kind_ == Kind::Named
                               ? fmt::format("the file '{}'", path_.string())
                               : fmt::format("a temporary file in '{}'", path_.string());
  throw SystemError(error, fmt::format("cannot {} {}", action, file), remedy);
}

}  // namespace tenure::detail
