#include "workspace/pool/planned_range.hpp"

#include <tenure/plan/plan.hpp>

#include <algorithm>
#include <utility>

#include "device/region.hpp"

namespace tenure::detail {

PlannedRange::PlannedRange(const CycleLog& log)
    : requests_(log.last_cycle().begin(), log.last_cycle().end()),
      ranks_(requests_.size() * log.period(), CycleLog::kNever) {
  std::vector<Block> blocks;
  for (std::uint32_t tick = 0; tick < ranks_.size(); ++tick) {
    std::optional<Block> block = log.lifetime_of(tick, ranks_.size() / requests_.size());
    if (!block) continue;
    block->alignment = std::max(block->alignment, kPageBytes);
    alignment_ = std::max(alignment_, block->alignment);
    slots_.push_back({.size = block->size, .tick = tick});
    blocks.push_back(std::move(*block));
  }

  // Memory comes in pages, so the last half percent is not worth the rest of the budget.
  Plan plan = plan_offsets(blocks, {.steps = 0});
  const std::size_t enough = plan.floor + plan.floor / 200 + kFrameBytes / 2;
  if (plan.height > enough) plan = plan_offsets(blocks, {.capacity = enough});
  height_ = plan.height;

  for (std::size_t i = 0; i < slots_.size(); ++i) slots_[i].offset = plan.offsets[i];
  std::sort(slots_.begin(), slots_.end(),
            [](const Slot& a, const Slot& b) { return a.offset < b.offset; });
  for (std::uint32_t rank = 0; rank < slots_.size(); ++rank) {
    ranks_[slots_[rank].tick] = rank;
  }
  taken_.grow_to(slots_.size());
}

std::optional<std::size_t> PlannedRange::take(const BlockNote& note) noexcept {
  const std::size_t rank = ranks_[(note.cycle * requests_.size() + note.log_index) % ranks_.size()];
  Slot& slot = slots_[rank];
  // Taken slots are disjoint, so only the nearest on either side can be in the way.
  if (const std::size_t end = taken_.end_before(rank); end != 0) {
    const Slot& below = slots_[end - 1];
    if (below.offset + below.size > slot.offset) return std::nullopt;
  }
  const std::size_t above = taken_.first_from(rank);
  if (above != BitSet::kNone && slots_[above].offset < slot.offset + slot.size) return std::nullopt;

  taken_.set(rank, true);
  slot.note = note;
  return slot.offset;
}

PlannedRange::Slot* PlannedRange::taken_at(std::size_t offset) noexcept {
  const auto first = std::partition_point(slots_.begin(), slots_.end(),
                                          [&](const Slot& slot) { return slot.offset < offset; });
  const std::size_t rank = taken_.first_from(static_cast<std::size_t>(first - slots_.begin()));
  return rank != BitSet::kNone && slots_[rank].offset == offset ? &slots_[rank] : nullptr;
}

const PlannedRange::Slot* PlannedRange::give_back(std::size_t offset) noexcept {
  const Slot* const slot = taken_at(offset);
  if (slot != nullptr) taken_.set(static_cast<std::size_t>(slot - slots_.data()), false);
  return slot;
}

}  // namespace tenure::detail
