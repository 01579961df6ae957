// The linker sends the store's transfers here.

#include <unistd.h>

#include <cerrno>

#include "pager/store_rig.hpp"

namespace {

using tenure::test::DiskFaults;

bool fails(std::size_t bytes) {
  const unsigned period = DiskFaults::period;
  return period != 0 && bytes > 4096 && ++DiskFaults::count % period == 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker's names
extern "C" {
ssize_t __real_pread(int file, void* buffer, std::size_t bytes, off_t offset);
ssize_t __real_pwrite(int file, const void* buffer, std::size_t bytes, off_t offset);

/// A call that fails has moved half of its data.
ssize_t __wrap_pread(int file, void* buffer, std::size_t bytes, off_t offset) {
  if (!fails(bytes)) return __real_pread(file, buffer, bytes, offset);
  __real_pread(file, buffer, bytes / 8192 * 4096, offset);
  return errno = EIO, -1;
}

ssize_t __wrap_pwrite(int file, const void* buffer, std::size_t bytes, off_t offset) {
  if (!fails(bytes)) return __real_pwrite(file, buffer, bytes, offset);
  __real_pwrite(file, buffer, bytes / 8192 * 4096, offset);
  return errno = EIO, -1;
}
}
// NOLINTEND(readability-identifier-naming)
