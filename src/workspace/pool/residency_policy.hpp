#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "device/region.hpp"
#include "workspace/common/observation.hpp"
#include "workspace/pool/demand_history.hpp"
#include "workspace/pool/holdings.hpp"
#include "workspace/pool/pages.hpp"
#include "workspace/pool/refault_backoff.hpp"
#include "workspace/pool/scratch_evidence.hpp"

namespace tenure::detail {

/// How a new block gets its memory.
enum class Fill {
  Warm,  ///< idle frames are moved under it, rather than taking more from the system
  AsIs,  ///< it keeps the idle pages that lie under it, and the rest come when they are touched
  Lazy,  ///< even the idle frames under it are released, so it costs only what is touched
  /// As `Lazy`, but it borrows the idle frames under it that other blocks have just used.
  Scratch,
};

/// Whether the block is expected to be hardly touched, as the first of each size class is too.
constexpr bool is_sparse(Fill fill) noexcept { return fill == Fill::Lazy || fill == Fill::Scratch; }

/// The most resident bytes at which idle pages of each kind are still kept.
struct Allowance {
  std::size_t for_frames = 0;
  /// Higher, because releasing a hole breaks up a huge page, and gives nothing to move.
  std::size_t for_holes = 0;
};

/// How often a frame of small pages has been used again.
struct FrameReuse {
  std::uint32_t credit = 0;
  std::uint8_t failures = 0;  ///< to make it huge, mostly because it was hardly touched

  friend bool operator==(FrameReuse, FrameReuse) = default;
};

/// Decides which pages a pool keeps, moves, makes huge or releases. docs/architecture.md gives the
/// rules and their reasons. It is plain logic: it makes no call, and is told the time.
/// Not thread-safe.
class ResidencyPolicy {
 public:
  struct Options {
    MemoryTraits memory;
    std::size_t budget_bytes = 0;  ///< 0 for none
    std::optional<Seconds> keep_warm;
  };

  /// PyTorch's expandable segments take 20 MiB at a time, for the same reason.
  static constexpr std::size_t kLargestChunk = 8 * kFrameBytes;

  explicit ResidencyPolicy(const Options& options) noexcept;

  // What happens.

  /// A block has been placed, on `cold_bytes` that idle pages could have spared it.
  void note_request(const Holdings& now, std::size_t cold_bytes) noexcept;
  void note_free(const Holdings& now) noexcept;
  /// A block that `is_sparse` has just been placed.
  void note_sparse_block(std::uintptr_t block, const Holdings& now) noexcept;
  void forget_sparse_block() noexcept { latest_sparse_.reset(); }
  /// A block has just been freed, of which this share of the pages had been used.
  void note_density(std::size_t bytes, bool is_zeroed, double used_share,
                    bool was_brief = false) noexcept;
  /// Idle pages above the allowance were released, although no request needed their room.
  void note_shrink(std::size_t bytes, const Holdings& now) noexcept;
  /// All idle pages were released, so the demand that they were kept for is forgotten.
  void note_trim(const Holdings& now) noexcept;
  /// A frame that had earned a huge page has been given one.
  void note_made_huge() noexcept;
  void end_cycle(const Holdings& now) noexcept;
  /// A cycle of a warm loop has had so many bytes moved.
  void note_warm_moves(std::size_t bytes) noexcept;
  /// Counts a request that no marked cycle covers. Twice the peak in such requests stands for a
  /// cycle.
  [[nodiscard]] bool ends_unmarked_cycle(std::size_t bytes) noexcept;
  /// While the loop follows a plan: the bytes that it spans, or 0 until that is known.
  void note_plan(std::optional<std::size_t> span_bytes) noexcept { plan_span_ = span_bytes; }
  /// Moves the clock on. A poll that comes far too late means that the process was stopped.
  void observe(const Observation& seen, const Holdings& now) noexcept;
  /// For the driver's memory: lifts the allowance, so that no page has to move.
  void keep_pages_in_place(bool keeps) noexcept { keeps_pages_in_place_ = keeps; }
  /// For a pool that has no workspace left.
  void keep_nothing() noexcept { keep_warm_ = Seconds(0); }

  // What to do.

  [[nodiscard]] Allowance allowance() const noexcept;
  /// The same while a request is served that brings the busy bytes to this many.
  [[nodiscard]] Allowance allowance_with(std::size_t busy_bytes) const noexcept;
  /// Whether idle pages go as soon as they are freed, or else when a poll finds them due.
  [[nodiscard]] bool releases_at_once() const noexcept { return keep_warm_ == Seconds(0); }
  [[nodiscard]] bool uses_clock() const noexcept;
  /// Whether the process has done nothing for so long that only learnt patience keeps idle pages.
  [[nodiscard]] bool is_resting() const noexcept;
  [[nodiscard]] bool is_polled() const noexcept { return is_polled_; }
  /// Whether a free has left enough idle pages to poll for, or to poll more often. It is true once
  /// for each, until `next_poll` has been called.
  [[nodiscard]] bool needs_poll(const Holdings& now) noexcept;
  /// Nothing once there is no reason to poll.
  [[nodiscard]] std::optional<Seconds> next_poll(const Holdings& now, bool can_release) noexcept;

  [[nodiscard]] Fill fill_for(std::size_t bytes, bool is_zeroed) const noexcept;
  /// Whether this is the latest sparse block, and has so far lived so briefly, beside so little
  /// growth, that nothing would have missed the idle pages under it.
  [[nodiscard]] bool is_brief(std::uintptr_t block) const noexcept;
  /// The time as of the last observation.
  [[nodiscard]] Seconds time() const noexcept { return now_; }
  [[nodiscard]] bool is_recent(std::optional<Seconds> time) const noexcept;
  /// How much of the driver's memory to take at a time, when so many bytes are busy.
  [[nodiscard]] static std::size_t chunk_bytes(std::size_t busy_bytes) noexcept;
  /// Whether an idle frame with so many resident pages is moved, or else released.
  [[nodiscard]] static bool is_worth_moving(Pages resident_pages) noexcept;
  /// Whether a frame of which this share is in use wastes little as a huge page.
  [[nodiscard]] static bool is_full_enough_for_huge(double used_share) noexcept;
  /// Whether the cold frames that a block covers whole are to be huge from their first touch.
  [[nodiscard]] bool starts_huge(bool request_wants_it) const noexcept;
  /// Whether a loop that grows may have one more huge frame before it is seen to be used again.
  [[nodiscard]] bool may_bet_on_huge(std::size_t huge_frames, std::size_t open_bets) const noexcept;
  /// Counts the reuse of some pages of a frame, and returns whether it has earned a huge page.
  [[nodiscard]] bool earns_huge(FrameReuse& reuse, Pages pages, bool is_from_earlier_cycle,
                                const Holdings& now) const noexcept;

  [[nodiscard]] std::size_t budget() const noexcept { return budget_; }
  /// How much of the budget is spent. Some holes count too until the last resort, because paging
  /// out one more block is cheaper than faulting them in again on every cycle.
  [[nodiscard]] std::size_t budget_spent(const Holdings& now, bool is_last_resort) const noexcept;

  /// The most that a cycle may span before it is worth planning, given its floor.
  [[nodiscard]] std::size_t tight_span(std::size_t floor) const noexcept;
  /// The most that a plan may span: 1.05 times the floor, plus 6 MiB.
  [[nodiscard]] static std::size_t most_for_a_plan(std::size_t floor) noexcept;
  /// Whether holes took the last cycle well past its floor and its busy pages.
  [[nodiscard]] bool is_fragmented(std::size_t floor) const noexcept;

 private:
  /// What is known of the blocks whose sizes have the same number of bits.
  struct SizeClass {
    Fill fill = Fill::Lazy;
    std::optional<Seconds> last_filled;
    BriefRun brief_run;
  };

  [[nodiscard]] Seconds window() const noexcept;
  [[nodiscard]] Seconds longest_rest() const noexcept;
  [[nodiscard]] std::size_t regretted_bytes() const noexcept;
  [[nodiscard]] Demand demand_by_time() const noexcept;
  [[nodiscard]] Allowance allowance_for(const Demand& demand) const noexcept;
  [[nodiscard]] std::size_t device_allowance(std::size_t floor) const noexcept;
  void track_rest(Seconds elapsed, Seconds cpu_time) noexcept;
  [[nodiscard]] std::size_t pressure(const Observation& seen, const Holdings& now) const noexcept;

  MemoryTraits memory_;
  std::size_t budget_;
  std::optional<Seconds> keep_warm_;

  Demand unobserved_;        // since the last observation or, without a clock, the last trim
  DemandHistory by_cycle_;   // the remembered cycles
  DemandHistory by_time_;    // the window
  DemandHistory patiently_;  // the longer time that `backoff_` has learnt
  RefaultBackoff backoff_;
  std::optional<std::size_t> plan_span_;
  bool keeps_pages_in_place_ = false;
  std::size_t learnt_slack_ = 0;  // of the driver's memory
  std::size_t cycles_with_moves_ = 0;
  std::size_t unmarked_bytes_ = 0;
  std::size_t cycles_ = 0;

  std::optional<Observation> last_seen_;
  Seconds now_{};  // leaves out the time in which the process was stopped
  Seconds cycle_start_{};
  Seconds last_cycle_length_{};
  Seconds rest_{};
  Seconds cpu_in_rest_{};
  Seconds next_huge_ = -Seconds::max();
  bool has_request_ = false;  // since the last observation
  Seconds last_request_ = -Seconds::max();
  std::size_t yield_bytes_ = 0;

  bool is_polled_ = false;
  std::size_t idle_that_needs_poll_;
  std::optional<Seconds> calm_since_;  // the start of a run of quick polls that saw no pressure
  std::array<std::array<SizeClass, 64>, 2> size_classes_{};  // by zeroed or not, then by bits
  std::optional<SparseLife> latest_sparse_;
};

}  // namespace tenure::detail
