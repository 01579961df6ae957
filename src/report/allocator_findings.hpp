#pragma once

#include <tenure/trace/allocator_figures.hpp>

#include <vector>

#include "report/account.hpp"

namespace tenure::detail {

/// What a profile or a snapshot shows of PyTorch's own allocator: that it ran out of memory, what
/// it reserved beyond the floor, and that it kept no history. None for any other trace.
[[nodiscard]] std::vector<Finding> judge_allocator(const AllocatorFigures& figures,
                                                   std::size_t floor_bytes);

}  // namespace tenure::detail
