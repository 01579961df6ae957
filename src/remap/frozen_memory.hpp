#pragma once

// *Frozen* memory is a private mapping of a store, in the place of what the program had mapped. It
// reads and writes like the original. The calls that would tell the two apart come here. They
// treat a private mapping of a *copy*, which processes share, in just the same way.
//
// None of this needs the threads to be stopped, or allocates. Call it with all signals blocked,
// except for `may_be_frozen`.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "device/extent.hpp"
#include "os/maps_file.hpp"

namespace tenure::detail {

/// Call before the first pages are replaced. It reads a file of the kernel's.
void expect_replaced_pages() noexcept;
/// From now on, mappings of this file are frozen memory, in forked children too. Returns false if
/// the process has inherited too many such files.
[[nodiscard]] bool add_store_file(FileId file) noexcept;
/// For a process that has no frozen memory left.
void forget_store_files() noexcept;
[[nodiscard]] bool is_frozen(const Mapping& mapping) noexcept;
[[nodiscard]] inline bool is_replaced(const Mapping& mapping) noexcept {
  return mapping.is_copy || is_frozen(mapping);
}
[[nodiscard]] bool has_store_files() noexcept;

/// False if no frame of the range has frozen memory. It takes no lock, and makes no system call.
[[nodiscard]] bool may_be_frozen(Extent memory) noexcept;
/// Asks the kernel. If that does not tell, the answer is yes.
[[nodiscard]] bool has_frozen_pages(Extent pages) noexcept;
/// Call before the pages are frozen. Returns false if there is no memory for the record.
[[nodiscard]] bool note_frozen(Extent pages) noexcept;
/// For whole frames that nobody is using, before they are discarded. A freeze in between
/// then leaves its mark.
void note_not_frozen(Extent frames) noexcept;
/// Makes that record exact, from all mappings, while the threads are stopped.
void review_frozen(std::span<const Mapping> mappings) noexcept;

/// Whether a process with the mappings of the last review can do with so many more.
[[nodiscard]] bool take_spare_mappings(std::size_t count) noexcept;

/// What the program had mapped at some pages: a file, or with a descriptor of -1, zeros.
struct Origin {
  int descriptor = -1;
  std::size_t offset = 0;
  std::size_t bytes = SIZE_MAX;  ///< for which that holds
};
/// Null stands for zeros everywhere.
using FindOrigin = Origin (*)(std::uintptr_t address);

/// Has the frozen pages of a range read as their origin does, and leaves the others alone. Call it
/// after the kernel has discarded those, and a freeze at any time in between does no harm. Returns
/// false, and sets errno, if it could not.
bool discard_frozen(Extent pages, FindOrigin find_origin) noexcept;

/// Does what `mremap` would have done had nothing been frozen, while nothing can be. Returns the
/// new address, or nothing with errno set.
[[nodiscard]] std::optional<std::uintptr_t> remap_in_pieces(Extent pages, std::size_t new_bytes,
                                                            int flags, std::uintptr_t target,
                                                            FindOrigin find_origin) noexcept;

}  // namespace tenure::detail
