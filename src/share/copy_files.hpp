#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "device/extent.hpp"
#include "share/share_index.hpp"

namespace tenure::detail {

/// The copies that one member of an index holds open.
///
/// A *copy* is a file in memory with the bytes of some pieces. It has no name, is sealed against
/// any change, and ends with its last mapping or descriptor. Others open it through a holder's
/// descriptor. Use it on a thread with a table of descriptors to itself.
class CopyFiles {
 public:
  struct File {
    int descriptor = -1;
    std::size_t bytes = 0;
    bool is_own = false;         ///< made by this process
    std::size_t used_bytes = 0;  ///< by the pieces of this process; the caller counts them
  };

  explicit CopyFiles(ShareIndex& index) noexcept;
  CopyFiles(const CopyFiles&) = delete;
  CopyFiles& operator=(const CopyFiles&) = delete;
  ~CopyFiles();

  /// How large a new copy should be. A small one ends soon after its pieces do, but descriptors are
  /// few, so this doubles with each eighth of them that is taken.
  [[nodiscard]] std::size_t wanted_bytes() const noexcept;

  // These throw std::bad_alloc.

  /// Makes a copy that is still to be filled, and returns its number or 0.
  [[nodiscard]] std::uint64_t create(std::size_t bytes);
  /// Null if neither this member nor another holds it.
  [[nodiscard]] File* open(std::uint64_t number);
  /// This member's part of the copies that it holds, each divided among its holders.
  [[nodiscard]] std::size_t charged_bytes() const;

  // These three may be used in a stop.

  /// Writes the pieces side by side into a new copy, and seals it. One that is a whole frame in
  /// both places gets a huge page.
  [[nodiscard]] bool fill(std::uint64_t number, std::span<const Extent> pieces) noexcept;
  [[nodiscard]] File* find(std::uint64_t number) noexcept;
  /// A private mapping of an open copy, with its pages mapped in, to move to `piece`. It is empty
  /// if the copy has no such bytes.
  [[nodiscard]] Extent view(CopyPlace place, Extent piece) noexcept;

  /// Returns whether there was any.
  bool close_unused() noexcept;

 private:
  File* keep(std::uint64_t number, File file);

  ShareIndex& index_;
  std::size_t most_files_;
  std::map<std::uint64_t, File> files_;
  std::vector<std::uint64_t> missing_;  // that were looked for in vain since `close_unused`
};

}  // namespace tenure::detail
