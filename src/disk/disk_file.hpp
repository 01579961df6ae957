#pragma once

#include <cstddef>
#include <span>

namespace tenure::detail {

/// What direct I/O wants of every address, offset and size.
inline constexpr std::size_t kDiskBlockBytes = 4096;

/// An open file that is read and written past the page cache. It does not own its descriptor.
struct DiskFile {
  enum class Direction { Write, Read };

  /// Turns direct I/O on for the descriptor, where its file system has that.
  [[nodiscard]] static DiskFile bypassing_cache(int descriptor) noexcept;

  /// Moves all of `memory` and returns 0, or returns an errno. A read may stop inside a disk block,
  /// as the file's last one does, and may then change the memory up to the end of that block.
  [[nodiscard]] int transfer(Direction direction, std::span<std::byte> memory,
                             std::size_t offset) const noexcept;

  int descriptor = -1;
  bool is_direct = false;
};

}  // namespace tenure::detail
