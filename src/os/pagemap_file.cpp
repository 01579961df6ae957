#include "os/pagemap_file.hpp"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cassert>

namespace tenure::detail {
namespace {

// The bits of an entry.
constexpr std::uint64_t kIsPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kIsSwappedOut = std::uint64_t{1} << 62;
constexpr std::uint64_t kIsOfFile = std::uint64_t{1} << 61;
constexpr std::uint64_t kIsUnshared = std::uint64_t{1} << 56;

/// The kernel's `page_region` and `pm_scan_arg`.
struct FoundRun {
  std::uint64_t start = 0, end = 0, kinds = 0;
};
struct PageScan {
  static constexpr std::uint64_t kOfFile = 1 << 2;
  static constexpr std::uint64_t kPresent = 1 << 3;
  static constexpr std::uint64_t kZeroPage = 1 << 5;

  std::uint64_t size = sizeof(PageScan);
  std::uint64_t flags = 0, start = 0, end = 0, walk_end = 0;
  FoundRun* runs = nullptr;
  std::uint64_t run_count = 1, most_pages = 1;
  std::uint64_t inverted = 0, required = 0, any_of = 0, returned = 0;
};

}  // namespace

std::optional<PageStates> PagemapFile::read(Extent pages) noexcept {
  const std::size_t count = pages.bytes / kernel_page_bytes();
  assert(count <= entries_.size());
  const bool is_told = use([&](int file) {
    const std::size_t bytes = count * sizeof entries_[0];
    const std::size_t offset = pages.address / kernel_page_bytes() * sizeof entries_[0];
    return syscall(SYS_pread64, file, entries_.data(), bytes, offset) == static_cast<long>(bytes);
  });
  if (!is_told) return std::nullopt;
  PageStates states;
  for (std::size_t page = 0; page < count; ++page) {
    const std::uint64_t entry = entries_[page];
    if ((entry & (kIsSwappedOut | kIsOfFile)) == kIsSwappedOut) return std::nullopt;
    if ((entry & kIsPresent) == 0) continue;
    ((entry & kIsOfFile) != 0 ? states.clean : states.dirty)[page] = true;
    states.unshared[page] = (entry & kIsUnshared) != 0;
  }
  return states;
}

std::uintptr_t PagemapFile::skip_absent(Extent pages, bool wants_clean) noexcept {
  const std::uint64_t unwanted = PageScan::kZeroPage | (wants_clean ? 0 : PageScan::kOfFile);
  FoundRun run;
  PageScan scan{.start = pages.address,
                .end = pages.end(),
                .runs = &run,
                .inverted = unwanted,
                .required = unwanted | PageScan::kPresent};
  long count = -1;
  use([&](int file) {
    count = syscall(SYS_ioctl, file, _IOWR('f', 16, PageScan), &scan);
    return true;
  });
  return count < 0 ? pages.address : count == 0 ? pages.end() : run.start;
}

}  // namespace tenure::detail
