#include "preload/cap/library_pages.hpp"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <new>

#include "base/align.hpp"
#include "base/time_share.hpp"
#include "preload/cap/handover.hpp"
#include "preload/core/loaded_object.hpp"
#include "swap/own_process.hpp"
#include "swap/storage.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

constinit std::atomic<int> mapping_changes = 0;
constinit std::atomic<bool> is_unmapping_libraries = false;

/// Calls `visit(pages)` for the whole pages of each segment that is loaded read-only.
template <class Visit>
void for_each_constant_segment(const LoadedObject& object, Visit visit) {
  const std::size_t page_bytes = detail::kernel_page_bytes();
  for (const LoadedObject::Segment& segment : object.segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
    const std::uintptr_t start = object.bias + segment.p_vaddr;
    const std::uintptr_t first = detail::align_up(start, page_bytes);
    const std::uintptr_t end = detail::align_down(start + segment.p_filesz, page_bytes);
    if (end > first) visit(detail::Extent{first, end - first});
  }
}

std::size_t count_library_bytes() noexcept {
  std::size_t bytes = 0;
  LoadedObject::for_each([&](const LoadedObject& object) {
    for_each_constant_segment(object,
                              [&](detail::Extent pages) { bytes += detail::present_bytes(pages); });
  });
  return bytes;
}

/// A page that has been changed in memory exists nowhere else. It is spared, with its neighbours.
void unmap_unchanged_pages(detail::Extent pages) noexcept {
  pages.for_each_frame([&](std::uintptr_t frame) {
    const detail::Extent part = pages.overlap({frame, detail::kFrameBytes});
    if (detail::private_pages(part).none())
      madvise(detail::pointer_to(part.address), part.bytes, MADV_DONTNEED);
  });
}

/// Call while no mapping can change. It takes only what the kernel itself lists as a file that
/// cannot be written to, since a program may have changed what the loader set up.
void unmap_read_only_segments() noexcept try {
  detail::SwapVector<detail::Extent> read_only;
  const auto note = [&](const detail::Mapping& mapping) {
    if (!mapping.is_writable && mapping.inode != 0 && read_only.size() < read_only.capacity())
      read_only.push_back(mapping.pages);
  };
  read_only.reserve(1 << 16);
  if (!detail::for_each_mapping(std::ref(note))) return;

  LoadedObject::for_each([&](const LoadedObject& object) {
    // The loader writes to the code of such a library itself, by calls that we do not see.
    if ((object.dynamic_entry(DT_FLAGS) & DF_TEXTREL) != 0) return;
    for_each_constant_segment(object, [&](detail::Extent segment) {
      for (const detail::Extent pages : read_only) unmap_unchanged_pages(pages.overlap(segment));
    });
  });
} catch (const std::bad_alloc&) {
  return;
}

/// Returns false if it must be tried again later.
bool unmap_library_pages() noexcept {
  if (detail::measure_own_memory().is_traced) return true;  // a debugger writes to code at any time
  // All is done within one walk, during which no library is loaded or unloaded.
  bool has_tried = false;
  bool is_done = false;
  LoadedObject::for_each([&](const LoadedObject& /*first*/) {
    if (std::exchange(has_tried, true)) return;
    is_unmapping_libraries = true;
    is_done = mapping_changes == 0;
    if (is_done) unmap_read_only_segments();
    is_unmapping_libraries = false;
  });
  return is_done;
}

/// Returns whether it has counted.
bool count_if_hidden(bool is_short) noexcept {
  static constinit detail::TimeShare share;
  static constinit std::size_t file_bytes_then = 0;
  if (!is_short && !process_cap->has_library_bound()) return false;
  const std::size_t file_bytes = detail::measure_own_memory().file_bytes;
  return file_bytes != file_bytes_then && share.run_if_due([&] {
    file_bytes_then = file_bytes;
    const std::size_t library_bytes = count_library_bytes();
    // A file can also be mapped without libc. The libraries' own data explains a small difference.
    const bool has_other_files = file_bytes > 2 * library_bytes + process_cap->bytes() / 64;
    if (process_cap->has_library_bound() || has_other_files)
      process_cap->bound_library_bytes(library_bytes);
  });
}

}  // namespace

bool tend_library_pages(const Condition& now, detail::Seconds time) noexcept {
  // The pages that are in use come back, so each time it waits longer for the next.
  constexpr detail::Seconds kLongestPause{60};
  static constinit detail::Seconds pause{0.25};
  static constinit detail::Seconds unmapped_at{};
  static constinit std::size_t left_mapped = 0;

  const std::size_t cap = process_cap->bytes();
  const bool is_short = now.standing.spare_bytes <
                        static_cast<std::ptrdiff_t>(std::min(cap / 8, std::size_t{128} << 20));
  const bool has_counted = count_if_hidden(is_short);
  if (!is_short || process_cap->is_overdrawn() ||
      now.standing.library_bytes < left_mapped + cap / 64)
    return has_counted;
  // Paging makes room for them only while there is something left to page.
  const std::size_t swappable = now.use.held_bytes - now.use.pinned_bytes;
  const bool is_urgent = swappable < cap / 8 || now.standing.library_bytes > left_mapped + cap / 4;
  if ((!is_urgent && time - unmapped_at < pause) || !unmap_library_pages()) return has_counted;

  if (!is_urgent) pause = std::min(2 * pause, kLongestPause);
  unmapped_at = time;
  if (process_cap->has_library_bound()) {
    process_cap->bound_library_bytes(left_mapped = count_library_bytes());
  } else {
    left_mapped = detail::measure_own_memory().file_bytes;
  }
  return true;
}

void note_mapped_data() noexcept {
  if (process_cap->has_library_bound()) return;
  const detail::Uninterrupted uninterrupted;
  process_cap->bound_library_bytes(detail::measure_own_memory().file_bytes);
}

MappingChange::MappingChange() noexcept {
  ++mapping_changes;
  while (is_unmapping_libraries) sched_yield();
}

MappingChange::~MappingChange() { --mapping_changes; }

void MappingChange::forget_all() noexcept {
  mapping_changes = 0;
  is_unmapping_libraries = false;
}

}  // namespace tenure::preload
