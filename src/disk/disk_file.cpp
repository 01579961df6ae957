#include "disk/disk_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/align.hpp"

namespace tenure::detail {

DiskFile DiskFile::bypassing_cache(int descriptor) noexcept {
  if (fcntl(descriptor, F_SETFL, O_DIRECT) != 0) return {descriptor, false};
  // An overlay accepts the flag for any file, and then fails transfers if the layer below lacks it.
  alignas(kDiskBlockBytes) std::array<std::byte, kDiskBlockBytes> block;
  const bool is_refused = pread(descriptor, block.data(), block.size(), 0) < 0 && errno == EINVAL;
  if (is_refused) fcntl(descriptor, F_SETFL, 0);
  return {descriptor, !is_refused};
}

int DiskFile::transfer(Direction direction, std::span<std::byte> memory,
                       std::size_t offset) const noexcept {
  for (std::size_t done = 0; done < memory.size();) {
    std::byte* const rest = memory.data() + done;
    const std::size_t bytes = align_up(memory.size(), kDiskBlockBytes) - done;
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t moved = direction == Direction::Write ? pwrite(descriptor, rest, bytes, at)
                                                        : pread(descriptor, rest, bytes, at);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved < 0 ? errno : EIO;
    done += static_cast<std::size_t>(moved);
  }
  if (is_direct) return 0;
  // Otherwise a write could still fail later, and the cache would hold the RAM that we gave up.
  if (direction == Direction::Write && fdatasync(descriptor) != 0) return errno;
  posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(memory.size()),
                POSIX_FADV_DONTNEED);
  return 0;
}

}  // namespace tenure::detail
