// The calls that make, change and end mappings. Tenure's own pass straight through.

#include "preload/cap/mapping_calls.hpp"
#include "base/align.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstring>

#include "base/fatal.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/capped_blocks.hpp"
#include "preload/cap/file_pages.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/holds.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/next_call.hpp"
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
  forget_shared_mappings(pages);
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

void note_other_mapping(detail::Extent pages, int protection, int flags, int descriptor,
                        const void* caller) noexcept {
  if (protection == PROT_NONE) return;
  if (pages.bytes >= 2 * detail::kFrameBytes) {
    note_large_mapping();
    if ((flags & MAP_ANONYMOUS) == 0 && is_file_on_a_disk(descriptor)) {
      add_shared_mapping(pages);
    } else {
      process_cap->expect(pages.bytes);
    }
  }
  count_other_memory(pages.bytes, caller);
}

template <CallName Name, class... Rest>
int lock_pages(const void* first, std::size_t bytes, Rest... rest) {
  if (!is_programs_call()) return call_next<Name>(first, bytes, rest...);
  const detail::Extent memory{detail::address_of(first), bytes};
  if (!hold(memory, "mlock", HoldKind::Lock)) return errno = ENOMEM, -1;
  const int result = call_next<Name>(first, bytes, rest...);
  if (result != 0) release_locks(memory);
  return result;
}

/// The swapper counts on whole frames, so it takes those, and the rest is cleared in place.
void discard_pages(detail::Extent pages) noexcept {
  pages.for_each_frame([&](std::uintptr_t frame) {
    if (!detail::FrameGate::is_swapped(frame)) return;
    const detail::Extent part = pages.overlap({frame, detail::kFrameBytes});
    if (part.bytes == detail::kFrameBytes && swapper()->discard_frame(frame)) return;
    if (!detail::FrameGate::find(frame)->is_pinned()) {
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
    if (!hold(pages, "madvise")) return errno = ENOMEM, -1;
    return next().madvise(first, bytes, advice);
  }
  if (advice == MADV_DOFORK || advice == MADV_KEEPONFORK) return std::nullopt;
  const WorkspaceVisit visit;
  if (!detail::FrameGate::is_swapped(pages.address)) {
    return advice == MADV_HUGEPAGE ? std::nullopt
                                   : std::optional(next().madvise(first, bytes, advice));
  }
  if (advice != MADV_DONTNEED) return 0;  // the rest are hints, and the swapper has its own ideas
  if (!mapped_file_at(pages.address)) return discard_pages(pages), 0;
  const int error = revert_to_file(pages);
  return error != 0 ? (errno = error, -1) : 0;
}

bool refuses_to_lock_all() noexcept {
  if (!is_cap_on()) return false;
  detail::complain(
      "tenure: mlockall is refused, because locked memory cannot be paged; "
      "lock only what must stay in RAM, or leave out --memory");
  return true;
}

TENURE_REPLACE(void*, mmap,
               (void* first, std::size_t bytes, int protection, int flags, int descriptor,
                off_t offset)) {
  if (!is_programs_call()) {
    return call_next<"mmap", void*>(first, bytes, protection, flags, descriptor, offset);
  }
  if (first == nullptr) {
    void* const mapped = map_file_if_pageable(bytes, protection, flags, descriptor, offset);
    if (mapped != nullptr) return mapped;
  } else if ((flags & MAP_FIXED) != 0) {
    // The call may yet fail, and the pages must then be as they were.
    leave_files(pages_of(first, bytes), Fate::Kept);
    if (!hold(pages_of(first, bytes), "mmap", HoldKind::Overlay)) return errno = ENOMEM, MAP_FAILED;
  }
  void* const mapped =
      call_next<"mmap", void*>(first, bytes, protection, flags, descriptor, offset);
  if (mapped != MAP_FAILED)
    note_other_mapping(pages_of(mapped, bytes), protection, flags, descriptor,
                       __builtin_return_address(0));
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
  if (is_programs_call()) {
    leave_files(pages_of(first, old_bytes), Fate::Kept);
    if ((flags & MREMAP_FIXED) != 0) leave_files(pages_of(target, bytes), Fate::Kept);
  }
  void* const moved = call_next<"mremap", void*>(first, old_bytes, bytes, flags, target);
  if (is_programs_call() && moved != MAP_FAILED && bytes > old_bytes) {
    process_cap->expect(bytes);
    count_other_memory(bytes - old_bytes, __builtin_return_address(0));
  }
  return moved;
}

TENURE_REPLACE(int, mprotect, (void* first, std::size_t bytes, int protection)) {
  if (!is_programs_call() || !is_on_a_page(first))
    return call_next<"mprotect">(first, bytes, protection);
  const detail::Extent pages = pages_of(first, bytes);
  const std::optional<detail::MappedFile> file = mapped_file_at(pages.address);
  const bool changes_nothing = file && pages.end() <= file->pages.end() &&
                               protection == (PROT_READ | (file->is_writable ? PROT_WRITE : 0));
  if (changes_nothing) return 0;
  leave_mapped_files(pages, Fate::Kept);
  if (!hold(pages, "mprotect", HoldKind::Protection)) return errno = ENOMEM, -1;
  return call_next<"mprotect">(first, bytes, protection);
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
