#include "preload/core/request_counts.hpp"

#include <atomic>

#include "preload/core/arena_hints.hpp"

namespace tenure::preload {
namespace {

constinit std::atomic<bool> is_counting = false;
constinit std::atomic<std::size_t> request_count = 0;
constinit std::atomic<std::size_t> requested_bytes = 0;

}  // namespace

void start_counting_requests() noexcept { is_counting = true; }

void count_request(const detail::Request& request) noexcept {
  if (!is_counting.load(std::memory_order_relaxed)) return;
  request_count.fetch_add(1, std::memory_order_relaxed);
  requested_bytes.fetch_add(request.bytes, std::memory_order_relaxed);
  count_for_hints(request);
}

void uncount_request(const detail::Request& request) noexcept {
  if (!is_counting.load(std::memory_order_relaxed)) return;
  request_count.fetch_sub(1, std::memory_order_relaxed);
  requested_bytes.fetch_sub(request.bytes, std::memory_order_relaxed);
}

RequestCounts request_counts() noexcept { return {request_count, requested_bytes}; }

}  // namespace tenure::preload
