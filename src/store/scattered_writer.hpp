#pragma once

#include <cstddef>
#include <cstdint>

#include "device/extent.hpp"
#include "disk/disk_file.hpp"
#include "os/pagemap_file.hpp"

namespace tenure::detail {

/// Writes some pages of a range, and returns 0 once the disk has them, or an errno. Each direct
/// write waits for the disk, so many short runs are sent at once, where the kernel allows that.
/// One thread at a time. It changes nothing in memory but its stack.
[[nodiscard]] int write_pages(DiskFile file, Extent pages, const PageSet& which,
                              std::size_t offset) noexcept;

/// Call before that. A process takes longer to end once it has used Linux AIO, so that is set up
/// only now.
void prepare_to_write(const PageSet& which) noexcept;

/// Whether the mapping at this address is the ring of that.
[[nodiscard]] bool is_own_aio_ring(std::uintptr_t address) noexcept;
/// In a forked child, which may have the ring, and cannot use it.
void forget_aio_ring() noexcept;

}  // namespace tenure::detail
