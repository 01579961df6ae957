#pragma once

// Large private mappings of files, which is how checkpoints are loaded. Each is an ordinary mapping
// until the handover, and from then on a block whose clean frames are read from its file.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

#include "base/fork.hpp"
#include "device/extent.hpp"
#include "swap/swapper.hpp"

namespace tenure::preload {

/// Takes the arguments of an `mmap` at no fixed address. Null if the mapping is of another kind, or
/// fails, and the caller must then make it.
[[nodiscard]] void* map_file_if_pageable(std::size_t bytes, int protection, int flags,
                                         int descriptor, off_t offset) noexcept;

/// The pages of the mapping that has this address, or nothing.
[[nodiscard]] detail::Extent mapped_file_at(std::uintptr_t address) noexcept;

/// Unmaps the pages, which start in such a mapping, and returns how many bytes of them that has.
/// The mapping keeps its addresses until all of it has gone.
std::size_t unmap_from_file(detail::Extent pages) noexcept;

/// Does what MADV_DONTNEED does: the pages read as the file again. Returns 0 or an errno.
[[nodiscard]] int revert_to_file(detail::Extent pages) noexcept;

[[nodiscard]] std::size_t promised_file_bytes() noexcept;
/// Ends the process if it cannot.
void hand_over_mapped_files(detail::Swapper& swapper) noexcept;

[[nodiscard]] detail::Mutex& mapped_files_mutex() noexcept;

}  // namespace tenure::preload
