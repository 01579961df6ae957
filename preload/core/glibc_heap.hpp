#pragma once

// Makes up for the large requests that glibc's heap no longer sees. Call these with no lock held.
// They do nothing if the next malloc is another.

#include <cstddef>

namespace tenure::preload {

/// The workspace has made or resized this block.
void tend_glibc_heap(const void* block, std::size_t bytes) noexcept;
/// The program is freeing this one.
void tend_glibc_heap_at_free(const void* block) noexcept;

}  // namespace tenure::preload
