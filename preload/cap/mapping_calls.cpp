// The calls that make, change and end mappings. Tenure's own pass straight through.

#include "preload/cap/mapping_calls.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstring>

#include "base/align.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/capped_blocks.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/holds.hpp"
#include "preload/cap/library_pages.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/next_call.hpp"
#include "preload/cap/split_mapping.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/next_functions.hpp"

namespace tenure::preload {
namespace {

bool is_programs_call() noexcept { return is_cap_on() && !detail::may_hold_locks; }

bool is_on_a_page(const void* address) noexcept {
  return detail::address_of(address) % detail::kernel_page_bytes() == 0;
}

detail::Extent pages_of(const void* first, std::size_t bytes) noexcept {
  const std::size_t page_bytes = detail::kernel_page_bytes();
  return {detail::address_of(first),
          detail::align_up(std::min(bytes, detail::kMaxBytes), page_bytes)};
}

/// Call before the pages are unmapped, replaced or moved.
void leave_files(detail::Extent pages, Fate fate) noexcept {
  leave_mapped_files(pages, fate);
  forget_ring_mappings(pages);
}

bool is_file_on_a_disk(int descriptor) noexcept {
  const int errno_before = errno;
  struct stat status {};
  struct statfs system {};
  const bool is_on_a_disk = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
                            fstatfs(descriptor, &system) == 0 && system.f_type != TMPFS_MAGIC &&
                            system.f_type != static_cast<long>(HUGETLBFS_MAGIC);
  errno = errno_before;
  return is_on_a_disk;
}

bool is_large_mapping(std::size_t bytes) noexcept { return bytes >= 2 * detail::kFrameBytes; }

template <CallName Name, class... Rest>
int lock_pages(const void* first, std::size_t bytes, Rest... rest) {
  if (!is_programs_call()) return call_next<Name>(first, bytes, rest...);
  const detail::Extent memory{detail::address_of(first), bytes};
  hold(memory, HoldKind::Lock);
  const int result = call_next<Name>(first, bytes, rest...);
  if (result != 0) release_locks(memory);
  return result;
}

template <CallName Name, class... Rest>
int protect_pages(void* first, std::size_t bytes, int protection, Rest... rest) {
  if (!is_programs_call() || !is_on_a_page(first))
    return call_next<Name>(first, bytes, protection, rest...);
  const detail::Extent pages = pages_of(first, bytes);
  const std::optional<detail::MappedFile> file = mapped_file_at(pages.address);
  const bool changes_nothing = file && pages.end() <= file->pages.end() &&
                               protection == (PROT_READ | PROT_WRITE) && sizeof...(Rest) == 0;
  if (changes_nothing) return 0;
  leave_mapped_files(pages, Fate::Kept);
  hold(pages, HoldKind::Protection);
  const MappingChange change;
  return call_next<Name>(first, bytes, protection, rest...);
}

/// The swapper counts on whole frames, so it takes those, and the rest is cleared in place.
void discard_pages(detail::Extent pages) noexcept {
  pages.for_each_frame([&](std::uintptr_t frame) {
    if (!detail::FrameGate::is_swapped(frame)) return;
    const detail::Extent part = pages.overlap({frame, detail::kFrameBytes});
    if (part.bytes == detail::kFrameBytes && swapper()->discard_frame(frame)) return;
    if (is_paging() && !detail::FrameGate::find(frame)->is_pinned()) {
      std::memset(detail::pointer_to(part.address), 0, part.bytes);
      return;
    }
    // The program may have protected these pages.
    const detail::Extent pinned = pin(part, detail::Access::Write);
    next().madvise(detail::pointer_to(part.address), part.bytes, MADV_DONTNEED);
    unpin(pinned);
  });
}

}  // namespace

std::optional<int> advise_capped(void* first, std::size_t bytes, int advice) noexcept {
  if (!is_programs_call() || !may_be_swapped(first) || !is_on_a_page(first)) return std::nullopt;
  const detail::Extent pages = pages_of(first, bytes);
  if (advice == MADV_DONTFORK || advice == MADV_WIPEONFORK) {
    hold(pages);
    return next().madvise(first, bytes, advice);
  }
  if (advice == MADV_DOFORK || advice == MADV_KEEPONFORK) return std::nullopt;
  const WorkspaceVisit visit;
  if (!detail::FrameGate::is_swapped(pages.address)) {
    return advice == MADV_HUGEPAGE ? std::nullopt
                                   : std::optional(next().madvise(first, bytes, advice));
  }
  constexpr int kDiscardEvenIfLocked = 24;  // MADV_DONTNEED_LOCKED, from Linux 5.18 on
  const bool is_discard = advice == MADV_DONTNEED || advice == kDiscardEvenIfLocked;
  const std::optional<detail::MappedFile> file = mapped_file_at(pages.address);
  if (is_discard)
    file ? swapper()->revert_to_file(pages.overlap(file->pages)) : discard_pages(pages);
  // Another thread may have made it an ordinary mapping meanwhile.
  if (!detail::FrameGate::is_swapped(pages.address)) return next().madvise(first, bytes, advice);
  // The rest are hints. Only those on reading a file concern the kernel any more.
  const bool is_about_reading = advice == MADV_NORMAL || advice == MADV_RANDOM ||
                                advice == MADV_SEQUENTIAL || advice == MADV_WILLNEED;
  return file && is_about_reading ? next().madvise(first, bytes, advice) : 0;
}

TENURE_REPLACE(void*, mmap,
               (void* first, std::size_t bytes, int protection, int flags, int descriptor,
                off_t offset)) {
  if (!is_programs_call()) {
    return call_next<"mmap", void*>(first, bytes, protection, flags, descriptor, offset);
  }
  const bool is_large = protection != PROT_NONE && is_large_mapping(bytes);
  const bool is_of_file = (flags & MAP_ANONYMOUS) == 0;
  const bool is_of_disk = is_large && is_of_file && is_file_on_a_disk(descriptor);
  if (is_large) note_large_mapping();
  if (is_of_disk) note_mapped_data();
  std::optional<MappingChange> change;
  if (first == nullptr) {
    void* const mapped = map_file_if_pageable(bytes, protection, flags, descriptor, offset);
    if (mapped != nullptr) return mapped;
  } else if ((flags & MAP_FIXED) != 0) {
    // The call may yet fail, and the pages must then be as they were.
    leave_files(pages_of(first, bytes), Fate::Kept);
    hold(pages_of(first, bytes), HoldKind::Overlay);
    change.emplace();
  }
  void* const mapped =
      call_next<"mmap", void*>(first, bytes, protection, flags, descriptor, offset);
  change.reset();
  if (mapped == MAP_FAILED || protection == PROT_NONE) return mapped;
  if (is_of_file) note_ring_mapping(descriptor, offset, mapped);
  if (is_large && !is_of_disk) process_cap->expect(bytes);
  count_other_memory(bytes, __builtin_return_address(0));
  return mapped;
}

extern "C" [[gnu::visibility("default"),
             gnu::alias("mmap")]] decltype(tenure_mmap) tenure_mmap64 asm("mmap64");

TENURE_REPLACE(int, munmap, (void* first, std::size_t bytes)) {
  if (is_programs_call() && is_on_a_page(first))
    leave_files(pages_of(first, bytes), Fate::Discarded);
  return call_next<"munmap">(first, bytes);
}

TENURE_REPLACE(void*, mremap,
               (void* first, std::size_t old_bytes, std::size_t bytes, int flags, void* target)) {
  if (!is_programs_call())
    return call_next<"mremap", void*>(first, old_bytes, bytes, flags, target);
  leave_files(pages_of(first, old_bytes), Fate::Kept);
  if ((flags & MREMAP_FIXED) != 0) leave_files(pages_of(target, bytes), Fate::Kept);
  std::optional<MappingChange> change(std::in_place);
  void* moved = call_next<"mremap", void*>(first, old_bytes, bytes, flags, target);
  if (moved == MAP_FAILED && errno == EFAULT && swapper() != nullptr)
    moved =
        remap_split_file(pages_of(first, old_bytes), pages_of(first, bytes).bytes, flags, target);
  change.reset();
  if (moved != MAP_FAILED && bytes > old_bytes) {
    if (is_large_mapping(bytes)) note_large_mapping();
    count_other_memory(bytes - old_bytes, __builtin_return_address(0));
  }
  return moved;
}

TENURE_REPLACE(int, mprotect, (void* first, std::size_t bytes, int protection)) {
  return protect_pages<"mprotect">(first, bytes, protection);
}

TENURE_REPLACE(int, pkey_mprotect, (void* first, std::size_t bytes, int protection, int key)) {
  return protect_pages<"pkey_mprotect">(first, bytes, protection, key);
}

TENURE_REPLACE(int, mlock, (const void* first, std::size_t bytes)) {
  return lock_pages<"mlock">(first, bytes);
}

TENURE_REPLACE(int, mlock2, (const void* first, std::size_t bytes, unsigned flags)) {
  return lock_pages<"mlock2">(first, bytes, flags);
}

TENURE_REPLACE(int, munlock, (const void* first, std::size_t bytes)) {
  const int result = call_next<"munlock">(first, bytes);
  if (result == 0 && is_programs_call()) release_locks({detail::address_of(first), bytes});
  return result;
}

}  // namespace tenure::preload
