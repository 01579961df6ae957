#pragma once

#include <tenure/trace/allocator_figures.hpp>

#include <array>
#include <string_view>

namespace tenure::detail {

struct AllocatorColumn {
  std::string_view name;
  std::size_t AllocatorFigures::*field;
};

/// The numbers. The one text has the column `allocator_failed_line`.
inline constexpr auto kAllocatorColumns = std::to_array<AllocatorColumn>({
    {"allocator_reserved_bytes", &AllocatorFigures::reserved_bytes},
    {"allocator_lacks_history", &AllocatorFigures::lacks_history},
    {"allocator_failures", &AllocatorFigures::failures},
    {"allocator_failed_bytes", &AllocatorFigures::failed_bytes},
    {"allocator_free_at_failure_bytes", &AllocatorFigures::free_at_failure_bytes},
    {"allocator_reserved_at_failure_bytes", &AllocatorFigures::reserved_at_failure_bytes},
    {"allocator_live_at_failure_bytes", &AllocatorFigures::live_at_failure_bytes},
});

}  // namespace tenure::detail
