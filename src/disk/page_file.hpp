#pragma once

#include <cstddef>
#include <filesystem>

#include "device/backing_file.hpp"
#include "disk/disk_file.hpp"

namespace tenure::detail {

/// A nameless file on a disk, to which memory is paged. Any thread may use it.
class PageFile {
 public:
  /// An empty `directory` means TMPDIR or, because /tmp is often in RAM, /var/tmp. Throws
  /// std::system_error if no file can be made there, and std::invalid_argument if it is in RAM.
  explicit PageFile(const std::filesystem::path& directory);

  /// The directory in which the constructor would make the file. It throws for one in RAM too.
  [[nodiscard]] static std::filesystem::path directory_for(const std::filesystem::path& chosen);

  [[nodiscard]] DiskFile disk_file() const noexcept { return disk_file_; }

  /// Throws std::system_error for what a transfer returned.
  [[noreturn]] void fail(DiskFile::Direction direction, std::size_t bytes, int error) const;

  /// Gives the disk space of a range back.
  void discard(std::size_t offset, std::size_t bytes) const noexcept {
    file_.discard(offset, bytes);
  }

 private:
  BackingFile file_;
  DiskFile disk_file_;
};

}  // namespace tenure::detail
