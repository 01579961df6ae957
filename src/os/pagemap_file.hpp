#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/align.hpp"
#include "device/extent.hpp"
#include "os/kept_file.hpp"

namespace tenure::detail {

/// A bit for each of the kernel's pages in a range of at most one frame, counted from its first.
using PageSet = std::bitset<kFrameBytes / kPageBytes>;

[[nodiscard]] inline std::size_t bytes_of(const PageSet& set) noexcept {
  return set.count() * kernel_page_bytes();
}

/// Calls `visit(run)` for each stretch of the pages that are in the set.
template <class Visit>
void for_each_run(Extent pages, const PageSet& set, Visit visit) {
  const std::size_t page_bytes = kernel_page_bytes();
  const std::size_t count = pages.bytes / page_bytes;
  for (std::size_t first = 0; first < count; ++first) {
    std::size_t end = first;
    while (end < count && set[end]) ++end;
    if (end != first) visit(Extent{pages.address + first * page_bytes, (end - first) * page_bytes});
    first = end;
  }
}

struct PageStates {
  PageSet dirty;     ///< in RAM, and in no file
  PageSet clean;     ///< of a file or of shared memory, and mapped in
  PageSet unshared;  ///< mapped by this process alone, or nearly always so
};

/// What the kernel says of single pages. It refuses a process that has changed its user, unless
/// that had opened the file before. Call it with all signals blocked.
class PagemapFile : public KeptFile {
 public:
  constexpr PagemapFile() noexcept : KeptFile("/proc/thread-self/pagemap") {}

  /// Of whole pages, at most a frame of them. A page that is neither dirty nor clean has no bytes
  /// of its own, so there is no answer while one is in the kernel's swap, is being moved, or is a
  /// guard. That can begin at any time, also while all threads are stopped.
  [[nodiscard]] std::optional<PageStates> read(Extent pages) noexcept;

  /// An address before which the range has no page in RAM, or none that is dirty. From Linux 6.7 on
  /// it is that of the first such page, or the range's end.
  [[nodiscard]] std::uintptr_t skip_absent(Extent pages, bool wants_clean) noexcept;

 private:
  std::array<std::uint64_t, kFrameBytes / kPageBytes> entries_{};
};

}  // namespace tenure::detail
