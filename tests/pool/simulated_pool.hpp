#pragma once

#include <algorithm>
#include <cstddef>

#include "workspace/pool/policy/residency_policy.hpp"

namespace tenure::test {

/// A pool without holes that does just what its policy says, in a process whose clock is made up.
struct SimulatedPool {
  static constexpr detail::MemoryTraits kRam{.is_private_ram = true,
                                             .release_bytes = detail::kPageBytes,
                                             .huge_pages = detail::HugePages::OnRequest};
  static constexpr double kPollSeconds = 1.0 / 16;

  explicit SimulatedPool(const detail::ResidencyPolicy::Options& options = {.memory = kRam})
      : policy(options) {
    policy.observe(seen, now);
  }

  /// Returns the bytes that had to come from the system.
  std::size_t allocate(std::size_t bytes) {
    now.pinned = now.busy += bytes;
    const std::size_t cold = now.busy - std::min(now.busy, now.resident);
    now.resident += cold;
    policy.note_request(now, cold);
    return cold;
  }

  void deallocate(std::size_t bytes) {
    now.pinned = now.busy -= bytes;
    policy.retention.note_free(now);
  }

  /// A temporary, for which it returns the same as `allocate`.
  std::size_t use(std::size_t bytes) {
    const std::size_t cold = allocate(bytes);
    deallocate(bytes);
    return cold;
  }

  void shrink() {
    const std::size_t kept =
        std::clamp(policy.retention.allowance().for_frames, now.busy, now.resident);
    policy.retention.note_shrink(now.resident - kept, now);
    now.resident = kept;
  }

  void poll_after(double seconds) {
    seen.now += detail::Seconds(seconds);
    policy.observe(seen, now);
    shrink();
  }

  void rest(double seconds) { pass(seconds, 0); }
  /// The process computes, but makes no request.
  void compute(double seconds) { pass(seconds, 1); }

  void pass(double seconds, double cpu_share) {
    const detail::Seconds end = seen.now + detail::Seconds(seconds);
    while (seen.now < end) {
      seen.cpu_time += detail::Seconds(kPollSeconds * cpu_share);
      poll_after(kPollSeconds);
    }
  }

  detail::ResidencyPolicy policy;
  detail::Holdings now;
  detail::Observation seen{.now = detail::Seconds(1000), .other_bytes = 0};
};

}  // namespace tenure::test
