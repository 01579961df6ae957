#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "device/extent.hpp"
#include "os/kept_file.hpp"

namespace tenure::detail {

/// As the list of mappings shows it, which on an overlay is not what `stat` says.
struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  friend bool operator==(const FileId&, const FileId&) = default;
};

/// The name of the files in memory that hold what processes share.
inline constexpr const char* kNameOfCopies = "tenure-share";

struct Mapping {
  Extent pages;
  int protection = 0;
  bool is_shared = false;
  bool is_copy = false;  ///< of a file with that name
  FileId file;
  std::size_t offset = 0;

  [[nodiscard]] bool is_anonymous() const noexcept { return file.inode == 0; }
  /// The part of it that lies in a range.
  [[nodiscard]] Mapping within(Extent range) const noexcept {
    Mapping part = *this;
    part.pages = pages.overlap(range);
    part.offset += part.pages.address - pages.address;
    return part;
  }
};

/// The kernel's list of this process's mappings. Call it with all signals blocked.
class MapsFile : public KeptFile {
 public:
  constexpr MapsFile() noexcept : KeptFile("/proc/thread-self/maps") {}

  /// Fills `found` with the first mappings in a range, cut to it, in order. Returns their number,
  /// or nothing if the list cannot be read. Before Linux 6.11 it reads all up to those.
  [[nodiscard]] std::optional<std::size_t> list(Extent range, std::span<Mapping> found) noexcept;

  /// Calls `visit(mapping)` for each in a range, without the lock, so that may replace it. Returns
  /// whether it has seen all.
  template <class Visit>
  bool for_each_in(Extent range, Visit visit) noexcept {
    for (std::array<Mapping, 16> found;;) {
      const std::optional<std::size_t> count = list(range, found);
      if (!count) return false;
      for (const Mapping& mapping : std::span(found).first(*count)) visit(mapping);
      if (*count < found.size()) return true;
      range = {found.back().pages.end(), range.end() - found.back().pages.end()};
    }
  }

  /// Visits all with their names, perhaps twice, and returns whether it could. Pass a `std::ref`,
  /// which does not allocate.
  [[nodiscard]] bool for_each_named(
      const std::function<void(const Mapping&, std::string_view name)>& visit) noexcept;

 private:
  template <class Visit>
  bool read_lines(int file, Visit visit) noexcept;

  std::array<char, 16384> text_{};
};

}  // namespace tenure::detail
