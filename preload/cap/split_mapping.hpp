#pragma once

// A mapped file whose changes have been paged comes back as several mappings to the kernel, and
// `mremap` takes only one at a time.

#include <cstddef>

#include "device/extent.hpp"

namespace tenure::preload {

/// Does what `mremap` would have done, if the pages are adjoining mappings of one file. It fails
/// with EFAULT otherwise.
[[nodiscard]] void* remap_split_file(detail::Extent pages, std::size_t new_bytes, int flags,
                                     void* target) noexcept;

}  // namespace tenure::preload
