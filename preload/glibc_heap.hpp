#pragma once

#include <cstddef>

namespace tenure::preload {

/// Makes up for the large requests that glibc's heap no longer sees. Call it after serving one,
/// with no lock held. It does nothing if the next malloc is another.
void tend_glibc_heap(std::size_t served_bytes) noexcept;

}  // namespace tenure::preload
