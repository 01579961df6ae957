#include "preload/cap/file_pages.hpp"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>

#include "base/align.hpp"
#include "preload/cap/shared_list.hpp"
#include "swap/own_process.hpp"

namespace tenure::preload {
namespace {

constinit std::atomic<bool> has_mapped_much = false;
constinit SharedList<detail::Extent> shared_mappings;

/// A page that has been changed in memory, as by a debugger, exists nowhere else. It is spared,
/// along with its neighbours.
void drop_unchanged_pages(detail::Extent pages) noexcept {
  pages.for_each_frame([&](std::uintptr_t frame) {
    const detail::Extent part = pages.overlap({frame, detail::kFrameBytes});
    const detail::PageCensus census = detail::take_census(part);
    if (census.resident_bytes == 0 || census.private_bytes != 0) return;
    madvise(detail::pointer_to(part.address), part.bytes, MADV_DONTNEED);
  });
}

/// No library can be unloaded during the walk.
void drop_pages_of_libraries() noexcept {
  const auto drop_object = [](dl_phdr_info* object, std::size_t /*size*/, void* /*unused*/) {
    const std::size_t page_bytes = detail::kernel_page_bytes();
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      const std::uintptr_t first = detail::align_up(start, page_bytes);
      const std::uintptr_t end = detail::align_down(start + segment.p_filesz, page_bytes);
      if (end > first) drop_unchanged_pages({first, end - first});
    }
    return 0;
  };
  dl_iterate_phdr(drop_object, nullptr);
}

}  // namespace

bool drop_file_pages_if_due(const Condition& now, detail::Seconds time) noexcept {
  // The pages that are in use come back, so each time it waits longer for the next.
  constexpr detail::Seconds kLongestPause{60};
  static constinit detail::Seconds pause{0.25};
  static constinit detail::Seconds dropped_at{};
  static constinit std::size_t left_mapped = 0;

  const std::size_t cap = process_cap->bytes();
  const bool is_short = now.standing.spare_bytes <
                        static_cast<std::ptrdiff_t>(std::min(cap / 8, std::size_t{128} << 20));
  if (!is_short || now.standing.mapped_bytes < left_mapped + cap / 64) return false;
  // Paging makes room for them only while there is something left to page.
  const std::size_t swappable = now.use.held_bytes - now.use.pinned_bytes;
  const bool is_urgent = swappable < cap / 8 || now.standing.mapped_bytes > left_mapped + cap / 4;
  if (!is_urgent && time - dropped_at < pause) return false;

  shared_mappings.for_each(drop_unchanged_pages);
  if (detail::measure_resident_memory().mapped_bytes > left_mapped + cap / 64)
    drop_pages_of_libraries();
  if (!is_urgent) pause = std::min(2 * pause, kLongestPause);
  dropped_at = time;
  left_mapped = detail::measure_resident_memory().mapped_bytes;
  return true;
}

void note_large_mapping() noexcept { has_mapped_much = true; }

bool has_large_mappings() noexcept { return has_mapped_much; }

void add_shared_mapping(detail::Extent pages) noexcept {
  note_large_mapping();
  (void)shared_mappings.add(pages);
}

void forget_shared_mappings(detail::Extent pages) noexcept {
  // Of one that is cut in two, the longer part stays.
  shared_mappings.remove_if([&](detail::Extent& mapping) {
    if (mapping.overlap(pages).bytes == 0) return false;
    const detail::Extent before = mapping.overlap({0, pages.address});
    const detail::Extent after = mapping.overlap({pages.end(), detail::kMaxBytes});
    mapping = before.bytes > after.bytes ? before : after;
    return mapping.bytes == 0;
  });
}

detail::Mutex& shared_mappings_mutex() noexcept { return shared_mappings.mutex(); }

}  // namespace tenure::preload
