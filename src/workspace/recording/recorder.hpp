#pragma once

#include <tenure/trace/trace.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/fork.hpp"
#include "workspace/recording/origins.hpp"
#include "workspace/recording/outside_watch.hpp"
#include "workspace/recording/survey.hpp"
#include "workspace/recording/throttle.hpp"

namespace tenure::detail {

/// What it took to place a block.
struct PlacementCost {
  bool is_spilled = false;  ///< so that its address says nothing
  std::uint32_t pages_committed = 0;
  std::uint32_t pages_moved = 0;
};

/// Keeps the live blocks of a workspace, and a bounded history of the freed ones. Thread-safe.
///
/// A placement reports a block after it has its address, and its end before another can get that.
/// If the heap has no room for a record, the block goes unrecorded.
class Recorder {
 public:
  using Origin = Origins::Number;

  Recorder();

  /// The origin is this thread's tag and line, unless the block is coming back from disk with its
  /// own.
  void made(const void* block, std::size_t bytes, PlacementCost cost,
            std::optional<Origin> origin = {}) noexcept;
  /// Also for a block that goes to disk.
  void freed(const void* block) noexcept;
  void freed_all() noexcept;
  /// Notes that the block waits for a backward pass, and returns what to give `made` later.
  [[nodiscard]] Origin saved(const void* block) noexcept;

  /// See `survey_holders`. No lock is held while `find` runs.
  void survey(Survey when, const std::function<HeldArrays()>& find);

  /// Both take the result of `figures_of`.
  void end_cycle(const CycleFigures& totals) noexcept;
  [[nodiscard]] Trace trace(const CycleFigures& totals);

  [[nodiscard]] OutsideWatch& outside() noexcept { return outside_; }

  /// About what the records take.
  [[nodiscard]] std::size_t heap_bytes() noexcept;

 private:
  static constexpr std::int64_t kCycles = 32;
  static constexpr std::size_t kMostFreedRows = 250'000;

  struct Row {
    std::int64_t lower;
    std::int64_t upper;
    std::int64_t cycle;
    std::size_t size;
    std::uintptr_t address;
    std::uint32_t pages_committed;
    std::uint32_t pages_moved;
    Origin origin;
    bool is_spilled;
    bool is_saved;
    bool is_surveyed = false;
    Holder holder = Holder::Unknown;
  };
  struct Cycle {
    std::int64_t start = 0;
    CycleFigures figures;
  };

  [[nodiscard]] bool is_long_lived(const Row& row) const noexcept;
  [[nodiscard]] std::vector<Origin> unsurveyed_piles() const;
  void note_holders(HeldArrays held);
  void retire(Row row) noexcept;
  [[nodiscard]] Cycle running_cycle(CycleFigures totals) const noexcept;
  [[nodiscard]] std::vector<Cycle> recent_cycles(const CycleFigures& totals) const;

  OutsideWatch outside_;

  ForkSafeLock lock_{LockRank::Leaf};  // guards the rest
  std::int64_t clock_ = 0;
  Origins origins_;
  Throttle looks_{1000};
  Throttle surveys_{1000};
  std::unordered_set<Origin> surveyed_origins_;
  std::unordered_set<Origin> graph_variables_;
  std::unordered_map<const void*, Row> live_;

  std::vector<Row> freed_;  // a ring, once it is full
  std::size_t oldest_freed_ = 0;
  std::int64_t forgotten_until_ = 0;

  std::int64_t cycle_ = 0;
  std::int64_t cycle_start_ = 0;
  CycleFigures earlier_totals_;
  std::array<Cycle, kCycles> ended_;  // a ring
};

}  // namespace tenure::detail
