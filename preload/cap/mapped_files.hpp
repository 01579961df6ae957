#pragma once

// Large mappings of files that are private and writable, which is how checkpoints are loaded. Each
// is an ordinary mapping until the handover. From then on the swapper pages what the program
// changes of it, and has the kernel read the rest ahead. All other mappings are left to the kernel.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "device/extent.hpp"
#include "swap/swapper.hpp"

namespace tenure::preload {

/// Takes the arguments of an `mmap` at no fixed address. Null if the mapping is of another kind, or
/// fails, and the caller must then make it.
[[nodiscard]] void* map_file_if_pageable(std::size_t bytes, int protection, int flags,
                                         int descriptor, off_t offset) noexcept;

[[nodiscard]] std::optional<detail::MappedFile> mapped_file_at(std::uintptr_t address) noexcept;

enum class Fate { Discarded, Kept };

/// Call before the program unmaps, replaces, moves or protects these pages. Each such mapping that
/// they touch becomes an ordinary one again, unless it lies wholly in pages that are discarded.
void leave_mapped_files(detail::Extent pages, Fate fate) noexcept;

/// A child that cannot see which pages it has changed leaves all its mapped files to the kernel.
void review_mapped_files_in_child() noexcept;

[[nodiscard]] std::size_t promised_file_bytes() noexcept;
/// One that the swapper cannot take becomes an ordinary mapping.
void hand_over_mapped_files(detail::Swapper& swapper) noexcept;

[[nodiscard]] detail::RankedMutex& mapped_files_mutex() noexcept;

}  // namespace tenure::preload
