#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "device/region.hpp"
#include "workspace/pool/bit_set.hpp"
#include "workspace/pool/cycle_log.hpp"

namespace tenure::detail {

/// A slot for each request of a loop's period, and which of them are taken. Slots overlap, and the
/// plan is only a prediction, so one is handed out only while none that it overlaps is taken. Not
/// thread-safe.
class PlannedRange {
 public:
  struct Slot {
    std::size_t offset = 0;
    std::size_t size = 0;
    std::uint32_t tick = 0;  ///< of the period
    BlockNote note;          ///< of the block that has taken it
  };

  /// Plans the log's last cycle.
  explicit PlannedRange(const CycleLog& log);

  [[nodiscard]] std::size_t height() const noexcept { return height_; }
  /// What the range's first address must be a multiple of.
  [[nodiscard]] std::size_t alignment() const noexcept { return alignment_; }

  /// Whether the planned cycle made this request at this position.
  [[nodiscard]] bool expects(std::uint32_t position,
                             const CycleLog::Request& request) const noexcept {
    return position < requests_.size() && requests_[position].asks_the_same(request);
  }

  /// False for a request that lives too long to have a slot.
  [[nodiscard]] bool has_slot(std::uint32_t position) const noexcept {
    return position < requests_.size() && ranks_[position] != CycleLog::kNever;
  }

  /// The offset of the slot for the note's cycle and position, or nothing if a live block is in its
  /// way.
  std::optional<std::size_t> take(const BlockNote& note) noexcept;

  /// Null if no live block starts at `offset`.
  [[nodiscard]] Slot* taken_at(std::size_t offset) noexcept;
  /// The same, and frees it.
  const Slot* give_back(std::size_t offset) noexcept;

  /// In order of offset.
  template <class Visit>
  void for_each_taken(Visit visit) const {
    for (auto rank = taken_.first_from(0); rank != BitSet::kNone;
         rank = taken_.first_from(rank + 1)) {
      visit(slots_[rank]);
    }
  }

 private:
  std::vector<CycleLog::Request> requests_;
  std::vector<std::uint32_t> ranks_;  // by tick of the period: the index in slots_
  std::vector<Slot> slots_;           // in order of offset
  BitSet taken_;
  std::size_t height_ = 0;
  std::size_t alignment_ = kPageBytes;
};

}  // namespace tenure::detail
