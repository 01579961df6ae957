#pragma once

#include <cstddef>
#include <optional>

#include "workspace/pool/policy/fill_policy.hpp"
#include "workspace/pool/policy/huge_page_policy.hpp"
#include "workspace/pool/policy/poll_schedule.hpp"
#include "workspace/pool/policy/retention.hpp"

namespace tenure::detail {

/// The policies of one pool, and the events that concern several of them. All are plain logic: they
/// make no call, and are told the time. Not thread-safe.
class ResidencyPolicy {
 public:
  struct Options {
    MemoryTraits memory;
    std::size_t budget_bytes = 0;  ///< 0 for none
    std::optional<Seconds> keep_warm;
  };

  explicit ResidencyPolicy(const Options& options) noexcept
      : clock(options.memory.is_private_ram, options.keep_warm),
        retention(clock, options.memory, options.budget_bytes),
        fill(clock, options.memory.is_private_ram),
        huge_pages(clock, options.memory.huge_pages) {}
  ResidencyPolicy(const ResidencyPolicy&) = delete;
  ResidencyPolicy& operator=(const ResidencyPolicy&) = delete;

  /// A block has been placed, on `cold_bytes` that idle pages could have spared it.
  void note_request(const Holdings& now, std::size_t cold_bytes) noexcept {
    clock.note_request();
    retention.note_request(now, cold_bytes);
    fill.note_busy(now.busy);
  }

  /// All idle pages were released, so the demand that they were kept for is forgotten.
  void note_trim(const Holdings& now) noexcept {
    retention.note_trim(now);
    polls.end();  // a fork trims, and ends the polling
  }

  void end_cycle(const Holdings& now) noexcept {
    clock.end_cycle();
    retention.end_cycle(now);
  }

  /// Moves the clock on.
  void observe(const Observation& seen, const Holdings& now) noexcept {
    const Observation last = last_seen_.value_or(seen);
    if (seen.now < last.now) return;  // another thread has brought a later one
    last_seen_ = seen;
    const Seconds elapsed = polls.discount_stop(seen.now - last.now);
    const Seconds rested = clock.advance(elapsed, seen.cpu_time - last.cpu_time);
    retention.observe(seen, elapsed, rested, now);
    if (seen.other_bytes) fill.note_other(*seen.other_bytes);
  }

  PoolClock clock;
  Retention retention;
  PollSchedule polls{clock, retention};
  FillPolicy fill;
  HugePagePolicy huge_pages;

 private:
  std::optional<Observation> last_seen_;
};

}  // namespace tenure::detail
