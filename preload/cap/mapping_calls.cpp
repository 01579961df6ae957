// The calls that make, change and end mappings. Tenure's own pass straight through, except that a
// discard always has to be looked at.

#include "preload/cap/mapping_calls.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <mutex>
#include <span>

#include "base/align.hpp"
#include "os/direct_mapping.hpp"
#include "os/uninterrupted.hpp"
#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/capped_blocks.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/cap/mapped_files.hpp"
#include "preload/cap/pins.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/cap/unseen_access.hpp"
#include "preload/core/next_call.hpp"
#include "preload/record/recorded_memory.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::preload {
namespace {

using detail::Extent;

constexpr int kMarkCold = 20;  // from Linux 5.4 on, as is the next
constexpr int kPageOut = 21;
constexpr int kDiscardEvenIfLocked = 24;  // from 5.18 on
constexpr int kInstallGuard = 102;        // from 6.13 on, as is the next
constexpr int kRemoveGuard = 103;

bool is_programs_call() noexcept { return is_cap_on() && !detail::may_hold_locks; }

bool is_on_a_page(const void* address) noexcept {
  return detail::address_of(address) % detail::kernel_page_bytes() == 0;
}

Extent pages_of(const void* first, std::size_t bytes) noexcept {
  return {detail::address_of(first),
          detail::align_up(std::min(bytes, detail::kMaxBytes), detail::kernel_page_bytes())};
}

int advise_next(Extent pages, int advice) noexcept {
  return call_next<"madvise">(detail::pointer_to(pages.address), pages.bytes, advice);
}

/// Calls `step(part)` for one frame after the other, and returns the first result that is not 0.
template <class Step>
int in_frames(Extent pages, Step step) noexcept {
  int result = 0;
  pages.for_each_frame([&](std::uintptr_t frame) {
    if (result == 0) result = step(pages.overlap({frame, detail::kFrameBytes}));
  });
  return result;
}

/// Frozen pages would show their old bytes again, and refuse to be freed lazily. Other pages that
/// are freed lazily look dirty, and would be written.
int discard(Extent pages, int advice, bool is_programs) noexcept {
  if (advice == MADV_FREE && is_cap_on() && process_cap->governor().has_paged())
    advice = MADV_DONTNEED;
  const int errno_before = errno;
  int result = advise_next(pages, advice);
  if (!detail::may_be_frozen(pages)) return result;
  if (advice == MADV_FREE) errno = errno_before, result = advise_next(pages, MADV_DONTNEED);
  if (result != 0 && errno != ENOMEM) return result;  // which is for a gap, and stops nothing
  bool is_discarded = false;
  {
    const detail::Uninterrupted uninterrupted;
    is_discarded = detail::discard_frozen(pages, is_programs ? origin_in_mapped_files : nullptr);
    // A child that was forked in a `chroot` cannot list its mappings, but a block's are known.
    if (!is_discarded && is_programs && detail::frame_owners.at(pages.address) != nullptr &&
        detail::frame_owners.at(pages.end() - 1) != nullptr && !has_long_pin_in(pages))
      is_discarded = detail::map_private(pages, detail::kReadAndWrite, MAP_FIXED) != 0;
  }
  return is_discarded ? result : (errno = EAGAIN, -1);
}

int discard_pinned(Extent pages, int advice) noexcept {
  const Extent pinned = pin(pages, detail::Access::Write);
  if (has_frames()) frame_pager()->distrust(pinned);
  const int result = discard(pages, advice, /*is_programs=*/true);
  unpin(pinned);
  return result;
}

int discard_for_program(Extent pages, int advice) noexcept {
  withdraw_mapped_frames(pages);
  if (!has_frames() || !may_get_frames(detail::pointer_to(pages.address)))
    return discard_pinned(pages, advice);
  return in_frames(pages, [&](Extent part) {
    const bool is_done = part.bytes == detail::kFrameBytes &&
                         detail::FrameGate::is_attached(part.address) &&
                         frame_pager()->discard_frame(part.address);
    return is_done ? 0 : discard_pinned(part, advice);
  });
}

/// A guard discards what was there. An empty request shows whether the kernel has guards.
int install_guard(Extent pages) noexcept {
  if (advise_next({pages.address, 0}, kInstallGuard) != 0) return -1;
  pin_for_long(pages, LongPinKind::Open);
  const int result = discard_for_program(pages, MADV_DONTNEED);
  return result == 0 ? advise_next(pages, kInstallGuard) : result;
}

constinit std::atomic<bool> has_mapped_a_device = false;

void note_if_device(int descriptor) noexcept {
  constexpr unsigned kMajorOfDevZero = 1;
  struct stat status {};
  if (syscall(SYS_fstat, descriptor, &status) == 0 && S_ISCHR(status.st_mode) &&
      major(status.st_rdev) != kMajorOfDevZero)
    has_mapped_a_device = true;
}

/// A driver keeps memory from children because its device holds the pages. V8 does so with its
/// whole heap, only to fork faster. That must be paged, though freezing loses the advice.
void pin_unforked(Extent pages) noexcept {
  static constinit std::atomic<std::size_t> advised_bytes = 0;
  if (!is_cap_on() || has_mapped_a_device || detail::frame_owners.at(pages.address) != nullptr ||
      advised_bytes.fetch_add(pages.bytes) + pages.bytes <= process_cap->limit().bytes() / 8)
    pin_for_long(pages, LongPinKind::Kernel);
}

template <CallName Name, class... Rest>
int lock_pages(const void* first, std::size_t bytes, Rest... rest) {
  const Extent memory{detail::address_of(first), bytes};
  pin_for_long(memory, LongPinKind::Lock);
  const int result = call_next<Name>(first, bytes, rest...);
  if (result != 0 && !detail::may_hold_locks) release_long_pins_of(LongPinKind::Lock, memory);
  return result;
}

template <CallName Name, class... Rest>
[[gnu::always_inline]] inline int protect_pages(void* first, std::size_t bytes, int protection,
                                                Rest... rest) {
  const auto call = [&] { return call_next<Name>(first, bytes, protection, rest...); };
  if (!is_programs_call() || !is_on_a_page(first)) return call();
  const Extent pages = pages_of(first, bytes);
  withdraw_mapped_frames(pages);
  if (detail::frame_owners.at(pages.address) != nullptr)
    pin_for_long(pages, LongPinKind::Protection);
  if (sizeof...(Rest) != 0)
    pin_for_long(pages, LongPinKind::Kernel);  // freezing would lose the key
  if ((protection & PROT_WRITE) != 0) count_growth(pages.bytes, __builtin_return_address(0));
  const int result = call();
  // The store's disk may be mounted without leave to execute.
  if (result == 0 || errno != EACCES || !detail::may_be_frozen(pages)) return result;
  pin_as_anonymous(pages);
  return call();
}

/// Call after the pages have been unmapped or replaced.
void forget_pages(Extent pages) noexcept {
  unlist_mapped_files(pages);
  if (detail::frame_owners.at(pages.address) == nullptr) forget_long_pins(pages);
}

/// Call while nothing can be frozen. What has once been frozen may lie in several mappings.
void* remap(Extent pages, std::size_t new_bytes, int flags, void* target, int& error) noexcept {
  const bool only_shrinks = new_bytes <= pages.bytes && (flags & ~MREMAP_MAYMOVE) == 0;
  const bool is_frozen = !only_shrinks && new_bytes != 0 && detail::has_frozen_pages(pages);
  if (!is_frozen) {
    void* const moved =
        call_next<"mremap", void*>(pages.address, pages.bytes, new_bytes, flags, target);
    error = errno;
    if (moved != MAP_FAILED || error != EFAULT || (!detail::has_store_files() && !is_sharing_on()))
      return moved;
  }
  const std::optional<std::uintptr_t> moved = detail::remap_in_pieces(
      pages, new_bytes, flags, detail::address_of(target), origin_in_mapped_files);
  error = errno;
  if (moved != pages.address) process_cap->governor().note_move(pages);
  return moved ? detail::pointer_to(*moved) : MAP_FAILED;
}

void* remap_for_program(void* first, std::size_t old_bytes, std::size_t bytes, int flags,
                        void* target, const void* caller) noexcept {
  if (!is_programs_call() || !is_on_a_page(first) || bytes > detail::kMaxBytes)
    return call_next<"mremap", void*>(first, old_bytes, bytes, flags, target);
  const Extent pages = pages_of(first, old_bytes);
  const std::size_t new_bytes = pages_of(first, bytes).bytes;
  for (const Extent changed :
       {pages, (flags & MREMAP_FIXED) != 0 ? pages_of(target, bytes) : Extent()}) {
    withdraw_mapped_frames(changed);
    forget_ring_mappings(changed);
    if (detail::frame_owners.at(changed.address) != nullptr)
      pin_for_long(changed, LongPinKind::Overlay);
  }
  void* moved = nullptr;
  int error = 0;
  {
    const detail::Uninterrupted uninterrupted;
    const std::lock_guard guard(process_cap->governor().mutex());
    moved = remap(pages, new_bytes, flags, target, error);
    if (moved != MAP_FAILED) {
      const Extent place{detail::address_of(moved), new_bytes};
      move_mapped_file(pages, place, (flags & MREMAP_DONTUNMAP) != 0);
      move_long_pins(pages, place);
    }
  }
  if (moved == MAP_FAILED) return errno = error, moved;
  if (bytes > old_bytes) count_growth(bytes - old_bytes, caller);
  return moved;
}

}  // namespace

std::optional<int> advise_capped(void* first, std::size_t bytes, int advice) noexcept {
  if (!is_on_a_page(first) || bytes > detail::kMaxBytes) return std::nullopt;
  const Extent pages = pages_of(first, bytes);
  switch (advice) {
    case MADV_DONTNEED:
    case MADV_FREE:
    case kDiscardEvenIfLocked:
      return is_programs_call() ? discard_for_program(pages, advice)
                                : discard(pages, advice, /*is_programs=*/false);
    case MADV_DONTFORK:
      return pin_unforked(pages), std::nullopt;
    case MADV_WIPEONFORK:
      return pin_as_anonymous(pages), std::nullopt;
    case kInstallGuard:
      return is_programs_call() ? std::optional(install_guard(pages)) : std::nullopt;
    case MADV_DONTDUMP:
      return pin_for_long(pages, LongPinKind::Undumped), std::nullopt;
    case MADV_DODUMP:
      if (is_programs_call()) release_long_pins_of(LongPinKind::Undumped, pages);
      return std::nullopt;
    case kRemoveGuard:
    case MADV_DOFORK:
    case MADV_KEEPONFORK:
    case MADV_HUGEPAGE:
      return std::nullopt;
    default:
      break;
  }
  if (!is_programs_call()) return std::nullopt;
  if (has_frames() && may_get_frames(first)) return 0;  // the rest are hints
  // A thread cannot be stopped while the kernel fills memory for it.
  if (advice != detail::kPopulateForReading && advice != detail::kPopulateForWriting)
    return std::nullopt;
  return in_frames(pages, [&](Extent part) { return advise_next(part, advice); });
}

long advise_process(int process, const iovec* ranges, std::size_t count, int advice,
                    unsigned flags) noexcept {
  const auto call = [&](std::size_t some) {
    return syscall(kProcessMadvise, process, ranges, some, advice, flags);
  };
  // Only this process itself can be given other advice, and an empty request shows if it is that.
  const bool is_harmless = advice == MADV_WILLNEED || advice == kMarkCold || advice == kPageOut ||
                           advice == detail::kCollapse;
  if (is_harmless || !is_programs_call() || count > IOV_MAX || call(0) != 0) {
    const Extent pinned =
        pin({detail::address_of(ranges), std::min<std::size_t>(count, IOV_MAX) * sizeof *ranges},
            detail::Access::Read);
    const long result = call(count);
    unpin(pinned);
    return result;
  }
  long bytes = 0;
  for (const iovec& range : std::span(ranges, count)) {
    if (madvise(range.iov_base, range.iov_len, advice) != 0) return bytes != 0 ? bytes : -1;
    bytes += static_cast<long>(range.iov_len);
  }
  return bytes;
}

TENURE_REPLACE(long, process_madvise,
               (int process, const iovec* ranges, std::size_t count, int advice, unsigned flags)) {
  return advise_process(process, ranges, count, advice, flags);
}

TENURE_REPLACE(void*, mmap,
               (void* first, std::size_t bytes, int protection, int flags, int descriptor,
                off_t offset)) {
  const void* const caller = __builtin_return_address(0);
  const auto call = [&] {
    void* const mapped =
        call_next<"mmap", void*>(first, bytes, protection, flags, descriptor, offset);
    if (!is_in_another_malloc(caller)) record_mapping(mapped, bytes, protection, flags, caller);
    return mapped;
  };
  if (!is_programs_call()) return call();
  const bool replaces = (flags & MAP_FIXED) != 0 && is_on_a_page(first);
  if (replaces) {
    const Extent pages = pages_of(first, bytes);
    withdraw_mapped_frames(pages);
    forget_ring_mappings(pages);
    if (detail::frame_owners.at(pages.address) != nullptr)
      pin_for_long(pages, LongPinKind::Overlay);
  }
  const bool is_private = (flags & MAP_TYPE) == MAP_PRIVATE && (protection & PROT_WRITE) != 0;
  if (is_private && bytes > detail::kFrameBytes &&
      (bytes > process_cap->limit().bytes() / 4 || !process_cap->governor().has_ample_room()))
    flags &= ~MAP_POPULATE;  // as for that advice
  void* const mapped = call();
  if (mapped == MAP_FAILED) return mapped;
  const Extent pages = pages_of(mapped, bytes);
  if (replaces) forget_pages(pages);
  if ((flags & (MAP_GROWSDOWN | MAP_LOCKED)) != 0) pin_for_long(pages, LongPinKind::Kernel);
  if ((flags & MAP_ANONYMOUS) == 0) note_if_device(descriptor);
  if (protection == PROT_NONE) return mapped;
  if ((flags & MAP_ANONYMOUS) == 0) {
    note_ring_mapping(descriptor, offset, mapped);
    if (is_private && (flags & MAP_HUGETLB) == 0) list_mapped_file(pages, descriptor, offset);
  }
  if (is_private && (flags & (MAP_ANONYMOUS | MAP_NORESERVE)) == MAP_ANONYMOUS)
    process_cap->governor().note_mapping(bytes);
  if ((protection & PROT_WRITE) != 0) count_growth(bytes, caller);
  return mapped;
}

extern "C" [[gnu::visibility("default"),
             gnu::alias("mmap")]] decltype(tenure_mmap) tenure_mmap64 asm("mmap64");

/// Its records go first, because another thread may map something there at once.
TENURE_REPLACE(int, munmap, (void* first, std::size_t bytes)) {
  if (is_programs_call() && is_on_a_page(first) && bytes <= detail::kMaxBytes) {
    const Extent pages = pages_of(first, bytes);
    withdraw_mapped_frames(pages);
    forget_ring_mappings(pages);
    forget_pages(pages);
  }
  if (!is_in_another_malloc(__builtin_return_address(0))) unrecord_mappings(first, bytes);
  return call_next<"munmap">(first, bytes);
}

TENURE_REPLACE(void*, mremap,
               (void* first, std::size_t old_bytes, std::size_t bytes, int flags, void* target)) {
  const void* const caller = __builtin_return_address(0);
  const Charge replaced = is_in_another_malloc(caller)
                              ? Charge()
                              : unrecord_mappings(first, old_bytes, /*is_resized=*/true);
  void* const moved = remap_for_program(first, old_bytes, bytes, flags, target, caller);
  moved != MAP_FAILED ? record_remapping(moved, bytes, caller, replaced)
                      : record_remapping(first, old_bytes, caller, replaced);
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
  if (result == 0 && !detail::may_hold_locks)
    release_long_pins_of(LongPinKind::Lock, {detail::address_of(first), bytes});
  return result;
}

}  // namespace tenure::preload
