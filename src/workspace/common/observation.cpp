#include "workspace/common/observation.hpp"

#include <algorithm>
#include <atomic>

#include "base/clock.hpp"
#include "device/machine.hpp"

namespace tenure::detail {
namespace {

constinit std::atomic<std::ptrdiff_t> resident_in_workspaces = 0;
constinit std::atomic<std::ptrdiff_t> peak_in_workspaces = 0;
constinit std::atomic<std::ptrdiff_t>* resident_in_job = nullptr;

}  // namespace

Observation observe_process() noexcept {
  Observation seen{read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_PROCESS_CPUTIME_ID)};
  // The larger of two counts, so that pages which come or go meanwhile never look like growth.
  const std::ptrdiff_t before = resident_in_workspaces;
  if (const std::size_t anonymous = anonymous_resident_bytes(); anonymous != 0) {
    seen.other_bytes =
        static_cast<std::ptrdiff_t>(anonymous) - std::max(before, resident_in_workspaces.load());
  }
  if (resident_in_job != nullptr) seen.sibling_bytes = *resident_in_job - resident_in_workspaces;
  return seen;
}

void share_resident_changes(std::atomic<std::ptrdiff_t>& count_of_job) noexcept {
  resident_in_job = &count_of_job;
}

void count_resident_change(std::ptrdiff_t bytes) noexcept {
  if (resident_in_job != nullptr) *resident_in_job += bytes;
  const std::ptrdiff_t resident = resident_in_workspaces += bytes;
  for (std::ptrdiff_t peak = peak_in_workspaces; peak < resident;) {
    if (peak_in_workspaces.compare_exchange_weak(peak, resident)) break;
  }
}

std::size_t resident_bytes_in_workspaces() noexcept {
  return static_cast<std::size_t>(resident_in_workspaces.load(std::memory_order_relaxed));
}

std::size_t peak_bytes_in_workspaces() noexcept {
  return static_cast<std::size_t>(peak_in_workspaces.load());
}

}  // namespace tenure::detail
