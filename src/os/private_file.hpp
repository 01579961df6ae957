#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>

namespace tenure::detail {

/// A file that paging keeps open inside someone else's process. Its descriptor has a high number,
/// so that the program's own get the numbers that they would have got. Only `close` closes it.
struct PrivateFile {
  static constexpr std::size_t kMostFiles = 192;

  /// Another descriptor for the same open file, or nothing if the process has too many.
  [[nodiscard]] static std::optional<PrivateFile> duplicate(int descriptor) noexcept;
  /// Opens a file by its path. Its first descriptor has a low number for a moment.
  [[nodiscard]] static std::optional<PrivateFile> open(const char* path, int flags) noexcept;

  /// The lowest descriptor of any such file that is not below `first`, or -1. It takes no lock.
  [[nodiscard]] static int first_descriptor_from(unsigned first) noexcept;

  /// False if the program has closed the descriptor, which may be another file's by now.
  [[nodiscard]] bool is_intact() const noexcept;
  void close() const noexcept;

  int descriptor = -1;
  ino_t inode = 0;
};

}  // namespace tenure::detail
