#pragma once

// Large mappings of files that are private and writable, which is how checkpoints are loaded. What
// the program changes of them is paged like any other memory. A discard must then bring the file
// back, so each is listed, with a descriptor. The changes to smaller ones stay in RAM.

#include <cstddef>
#include <cstdint>
#include <functional>

#include "device/extent.hpp"
#include "os/ranked_mutex.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::preload {

// All of these keep errno.

/// Call after an `mmap` of a file that is private and writable.
void list_mapped_file(detail::Extent pages, int descriptor, std::size_t offset) noexcept;
/// Call before the program changes how some pages are mapped, or discards them. The listed files
/// that they touch lose their frames for good.
void withdraw_mapped_frames(detail::Extent pages) noexcept;
/// Call after they have been unmapped or replaced.
void unlist_mapped_files(detail::Extent pages) noexcept;
/// Call after `mremap`, in place of that.
void move_mapped_file(detail::Extent source, detail::Extent target, bool keeps_source) noexcept;

/// A `FindOrigin`.
[[nodiscard]] detail::Origin origin_in_mapped_files(std::uintptr_t address) noexcept;
/// Calls `visit(frame)` for their whole frames that may be attached, and are not.
void for_each_mapped_frame(const std::function<void(detail::Extent)>& visit) noexcept;

/// With the mutex.
[[nodiscard]] bool is_of_listed_file(detail::Extent pages) noexcept;
[[nodiscard]] detail::RankedMutex& mapped_files_mutex() noexcept;

}  // namespace tenure::preload
