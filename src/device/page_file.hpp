#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "device/backing_file.hpp"

namespace tenure::detail {

/// What direct I/O wants of every address, offset and size.
inline constexpr std::size_t kDiskBlockBytes = 4096;

/// A nameless file on a disk, read and written past the page cache. Any thread may use it.
class PageFile {
 public:
  enum class Direction { Write, Read };

  /// An empty `directory` means TMPDIR or, because /tmp is often in RAM, /var/tmp. Throws
  /// std::system_error if no file can be made there, and std::invalid_argument if it is in RAM.
  explicit PageFile(const std::filesystem::path& directory);

  /// Moves all of `memory` and returns 0, or returns an errno.
  [[nodiscard]] int transfer(Direction direction, std::span<std::byte> memory,
                             std::size_t offset) const noexcept;

  /// Throws std::system_error for what `transfer` returned.
  [[noreturn]] void fail(Direction direction, std::size_t bytes, int error) const;

  /// Gives the disk space of a range back.
  void discard(std::size_t offset, std::size_t bytes) const noexcept {
    file_.discard(offset, bytes);
  }

 private:
  BackingFile file_;
  bool is_direct_;
};

}  // namespace tenure::detail
