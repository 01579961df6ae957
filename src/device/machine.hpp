#pragma once

#include <cstddef>
#include <string_view>

#include "device/region.hpp"

namespace tenure::detail {

/// Throws OutOfMemory if `bytes` exceed RAM and swap together. The kernel would promise those, and
/// kill the process that used them.
void check_machine_has(std::size_t bytes);

/// The system's setting for transparent huge pages. They count as off unless they fill a frame.
HugePages huge_page_setting() noexcept;
/// The two parts of that. A process can be denied them for a while.
[[nodiscard]] HugePages huge_page_setting_of_machine() noexcept;
[[nodiscard]] bool is_denied_huge_pages() noexcept;

/// vm.max_map_count.
std::size_t max_mappings();

/// What the kernel counts as resident for this process.
struct ProcessMemory {
  std::size_t anonymous_bytes = 0;
  std::size_t file_bytes = 0;
  std::size_t shared_bytes = 0;
  std::size_t peak_bytes = 0;  ///< of all three together, since the last `exec`
};
/// All 0 without /proc. Never allocates.
ProcessMemory process_memory() noexcept;
/// Its `anonymous_bytes` alone, which is several times quicker to read.
std::size_t anonymous_resident_bytes() noexcept;

struct ResidentMemory {
  std::size_t bytes = 0;
  std::size_t mapped_bytes = 0;  ///< of those, in files and in shared memory
};
/// From the text of a process's `statm`.
ResidentMemory parse_statm(std::string_view fields) noexcept;

}  // namespace tenure::detail
