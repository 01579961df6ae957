#pragma once

// Through the rings of io_uring and of Linux AIO, the kernel uses a program's memory long after any
// call has returned. It then reaches the pages and not their addresses, so paging them
// would send the bytes elsewhere.
//
// A ring that is made through libc's `syscall` is *known*: we see what is submitted to it, and pin
// those buffers. liburing makes its calls without libc. Such a ring shows only in what the kernel
// says of the process, which is not paged while it has one.

#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "device/extent.hpp"
#include "os/ranked_mutex.hpp"

namespace tenure::preload {

enum class Search {
  /// It takes microseconds, unless the process has mapped something that might be a ring.
  IfMappingsHaveChanged,
  /// This also finds a ring in the program's own memory, and can take milliseconds.
  Thorough,
};
/// Why the process must not page, or null. Call it with the mutex, and all signals blocked.
[[nodiscard]] const char* find_unseen_access(Search search) noexcept;

/// Memory is being registered with the kernel or a device, by a call that has been seen.
void note_seen_registration() noexcept;

struct KnownRing {
  /// Of io_uring, or -1.
  int descriptor = -1;
  ino_t inode = 0;
  /// Of AIO, which is the address of its ring, or 0.
  std::uintptr_t context = 0;

  // Where the program has mapped io_uring's queue of submissions, or 0, and how that is laid out.
  std::uintptr_t queue = 0;
  std::uintptr_t entries = 0;
  std::uint32_t entry_count = 0;
  std::uint32_t head_offset = 0;
  std::uint32_t tail_offset = 0;
  std::optional<std::uint32_t> indices_offset;
  /// The queue's position after the last request that we have seen.
  std::uint32_t seen_tail = 0;

  /// Of the queue, which must be mapped.
  [[nodiscard]] std::uint32_t word_at(std::size_t offset) const noexcept;
};

/// Keeps searches away while a ring is made or destroyed, and its record is not yet true. Memory
/// that can get frames must be pinned beforehand.
class RingChange {
 public:
  RingChange() noexcept;
  RingChange(const RingChange&) = delete;
  RingChange& operator=(const RingChange&) = delete;
  ~RingChange();

  /// It takes the place of a record with the same descriptor and context. If there are too many
  /// rings, this one stays unknown.
  static void record(const KnownRing& ring) noexcept;
  static void forget_context(std::uintptr_t context) noexcept;

 private:
  sigset_t previous_mask_;
};

[[nodiscard]] std::optional<KnownRing> known_ring_of(int descriptor) noexcept;
/// Call before the requests up to this position are submitted. If the kernel takes one that has not
/// been seen, the ring is no longer known.
void note_seen_requests(int descriptor, std::uint32_t tail) noexcept;
/// Call after each `mmap` of a file, and before each `munmap`.
void note_ring_mapping(int descriptor, off_t offset, const void* mapped) noexcept;
void forget_ring_mappings(detail::Extent pages) noexcept;

/// As `ProcessFiles::keep_open`.
void keep_files_for_searches(bool with_folder) noexcept;

/// The parent goes on submitting to them, which does not concern the child.
void disown_rings_in_child() noexcept;
[[nodiscard]] detail::RankedMutex& rings_mutex() noexcept;

}  // namespace tenure::preload
