#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "base/fork.hpp"

namespace tenure::detail {

/// An open file that stands in for RAM. Failures throw std::system_error.
class BackingFile {
 public:
  enum class Kind { Named, Nameless, SharedMemory };

  /// `path` is the file if it is Named, and its directory if it is Nameless.
  BackingFile(Kind kind, std::filesystem::path path);
  BackingFile(const BackingFile&) = delete;
  BackingFile& operator=(const BackingFile&) = delete;
  ~BackingFile();

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] std::size_t size() const;

  /// Maps a range, which may lie past the end of the file, over reserved addresses.
  void map(std::byte* address, std::size_t offset, std::size_t bytes) const;

  /// Throws if `allocate` is certain to fail. Trying would raise SIGXFSZ, or fill the disk first.
  void check_room(std::size_t offset, std::size_t bytes) const;

  /// Secures disk space for a range, growing the file if need be, so that no write can fault.
  void allocate(std::size_t offset, std::size_t bytes) const;

  /// Frees a range's disk space, unless the file is named or belongs to our parent process.
  /// Returns false if the file system refuses.
  bool discard(std::size_t offset, std::size_t bytes) const noexcept;

  /// Throws "cannot <action> <this file>; <remedy>".
  [[noreturn]] void fail(int error, const std::string& action, const char* remedy) const;

 private:
  [[noreturn]] void fail_to_allocate(int error, std::size_t bytes) const;

  Kind kind_;
  std::filesystem::path path_;
  int descriptor_ = -1;
  ProcessStamp opener_;
};

}  // namespace tenure::detail
