#include "os/private_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace tenure::detail {
namespace {

/// A descriptor, or 0 for a free entry.
constinit std::array<std::atomic<int>, PrivateFile::kMostFiles> private_descriptors{};

bool replace_descriptor(int old_entry, int new_entry) noexcept {
  return std::any_of(private_descriptors.begin(), private_descriptors.end(), [&](auto& entry) {
    int expected = old_entry;
    return entry.compare_exchange_strong(expected, new_entry);
  });
}

}  // namespace

std::optional<PrivateFile> PrivateFile::duplicate(int descriptor) noexcept {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto first = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, 1024) * 3 / 4);
  constexpr int kFirstBeyondShells = 10;
  int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, first);
  if (copy < 0) copy = fcntl(descriptor, F_DUPFD_CLOEXEC, kFirstBeyondShells);
  if (copy < 0) return std::nullopt;
  struct stat status {};
  if (fstat(copy, &status) != 0 || !replace_descriptor(0, copy)) {
    ::close(copy);
    return std::nullopt;
  }
  return PrivateFile{copy, status.st_ino};
}

std::optional<PrivateFile> PrivateFile::open(const char* path, int flags) noexcept {
  const int opened = ::open(path, flags | O_CLOEXEC);
  if (opened < 0) return std::nullopt;
  const std::optional<PrivateFile> file = duplicate(opened);
  ::close(opened);
  return file;
}

int PrivateFile::first_descriptor_from(unsigned first) noexcept {
  int lowest = -1;
  for (const int descriptor : private_descriptors) {
    if (descriptor == 0 || static_cast<unsigned>(descriptor) < first) continue;
    if (lowest < 0 || descriptor < lowest) lowest = descriptor;
  }
  return lowest;
}

bool PrivateFile::is_intact() const noexcept {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && status.st_ino == inode;
}

void PrivateFile::close() const noexcept {
  replace_descriptor(descriptor, 0);
  if (is_intact()) ::close(descriptor);
}

}  // namespace tenure::detail
