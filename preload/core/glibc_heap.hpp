#pragma once

// Makes up for the large requests that glibc's heap no longer sees, and trims that heap. Call these
// with no lock held. All but the last two do nothing if the next malloc is another.

#include <cstddef>

namespace tenure::preload {

/// The workspace has made or resized this block.
void tend_glibc_heap(const void* block, std::size_t bytes) noexcept;
/// The program is freeing this one.
void tend_glibc_heap_at_free(const void* block) noexcept;

/// The program calls `mallopt`.
void note_glibc_option(int option) noexcept;

/// Lets `trim_glibc_heap` reach all of the heap that this thread allocates from.
void note_glibc_arena() noexcept;
void trim_glibc_heap() noexcept;

}  // namespace tenure::preload
