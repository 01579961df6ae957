#pragma once

// How much this process has been served, for the line at exit. Thread-safe.

#include <cstddef>

#include "workspace/common/request.hpp"

namespace tenure::preload {

/// Counting slows threads down, so nothing is counted until this is called.
void start_counting_requests() noexcept;

void count_request(const detail::Request& request) noexcept;
/// The request will be served afresh, and counted again.
void uncount_request(const detail::Request& request) noexcept;

struct RequestCounts {
  std::size_t requests = 0;
  std::size_t bytes = 0;
};
[[nodiscard]] RequestCounts request_counts() noexcept;

}  // namespace tenure::preload
