#pragma once

// Pages of libraries, and of files that are mapped shared, count towards the resident size too, and
// a large framework touches hundreds of mebibytes of them only while it is imported. Unmapping
// those costs no I/O: they stay in the page cache, where the kernel can take them when it must.

#include <tenure/base/duration.hpp>

#include "device/extent.hpp"
#include "preload/cap/handover.hpp"

namespace tenure::preload {

/// Unmaps them if room is short and there are many, and returns whether it did. Only the watcher
/// may call it, because it waits for the loader's lock.
bool drop_file_pages_if_due(const Condition& now, detail::Seconds time) noexcept;

/// The program has mapped something that can grow without a call, such as a file that is shared.
void note_large_mapping() noexcept;
[[nodiscard]] bool has_large_mappings() noexcept;

/// Any mapping of a file on a disk that the swapper does not have.
void add_shared_mapping(detail::Extent pages) noexcept;
/// Call before these addresses are unmapped, replaced or moved.
void forget_shared_mappings(detail::Extent pages) noexcept;
[[nodiscard]] detail::Mutex& shared_mappings_mutex() noexcept;

}  // namespace tenure::preload
