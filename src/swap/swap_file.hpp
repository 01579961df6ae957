#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "swap/private_file.hpp"
#include "swap/storage.hpp"

namespace tenure::detail {

/// Where a copy of a frame is: in this process's swap file, or in an ancestor's.
struct DiskCopy {
  PrivateFile file;
  std::size_t offset = 0;  ///< of the frame's start
  /// The part of the frame that is there.
  std::uint32_t first = 0;
  std::uint32_t end = 0;
  std::uint32_t forks_before = 0;  ///< how often the process had forked when it was written
};

/// What the user can do about the errno of a swap file.
[[nodiscard]] const char* remedy_for(int error) noexcept;

/// A page file, handed out in places of one frame whose disk space is taken in steps.
///
/// A forked child goes on reading what its parent had written before the fork, and writes to a file
/// of its own. To tell the parent, it holds a lock on the byte whose offset is the number of that
/// fork, which the kernel drops when the child and its own children have ended or called `exec`.
/// The parent does not write over a place for as long as someone may read it.
///
/// Only the constructor calls `malloc`. Not thread-safe.
class SwapFile {
 public:
  /// Throws as PageFile does.
  explicit SwapFile(const std::filesystem::path& directory);
  SwapFile(const SwapFile&) = delete;
  SwapFile& operator=(const SwapFile&) = delete;
  ~SwapFile() { file_.close(); }

  [[nodiscard]] const char* directory() const noexcept { return directory_.c_str(); }
  [[nodiscard]] bool owns(const DiskCopy& copy) const noexcept {
    return copy.file.disk_file.descriptor == file_.disk_file.descriptor;
  }

  /// Whether the disk has so much free space.
  [[nodiscard]] bool has_room_for(std::size_t bytes) const noexcept;
  /// Another nameless file in the same directory, or -1.
  [[nodiscard]] int make_scratch_file() noexcept;

  /// Gives back the disk space of a few places that are not taken.
  void release_some_space() noexcept;

  /// Returns 0 and sets the file and the offset, or returns an errno.
  [[nodiscard]] int take(DiskCopy& copy) noexcept;
  /// Ignores a copy that is in another file.
  void give_back(const DiskCopy& copy) noexcept;

  void prepare_fork() noexcept;
  void resume_parent() noexcept;
  void start_child() noexcept;

 private:
  /// A place that was written before fork number `first_fork`, and given back after `end_fork - 1`.
  struct Retired {
    std::size_t offset;
    std::uint32_t first_fork;
    std::uint32_t end_fork;
  };

  /// Returns 0 once a place is free, or an errno.
  [[nodiscard]] int make_free_place() noexcept;
  [[nodiscard]] int add_places(std::size_t count) noexcept;
  [[nodiscard]] int allocate(std::size_t offset, std::size_t bytes) const noexcept;
  void reclaim_retired() noexcept;

  std::filesystem::path directory_;
  std::string scratch_name_;
  PrivateFile file_;
  int creation_error_ = 0;
  std::size_t end_ = 0;
  std::size_t taken_ = 0;
  SwapVector<std::size_t> free_;   // the offsets of places that have disk space
  SwapVector<std::size_t> holes_;  // and of those that have none
  SwapVector<Retired> retired_;

  std::uint32_t forks_ = 0;
  std::uint32_t forks_without_lock_ = 0;  // nothing is known of the children of those before it
  std::optional<PrivateFile> childs_view_;
};

}  // namespace tenure::detail
