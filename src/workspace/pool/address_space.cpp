#include "workspace/pool/address_space.hpp"

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "base/align.hpp"

namespace tenure::detail {
namespace {

/// Addresses are nearly free, and blocks coalesce only within one range.
constexpr std::size_t kFirstRangeBytes = std::size_t{4} << 30;

}  // namespace

std::uintptr_t AddressSpace::take_planned(std::size_t size, std::size_t alignment,
                                          BlockNote& note) {
  const CycleLog::Request request{size, static_cast<std::uint32_t>(alignment)};
  note.log_index = log_.add(request);
  if (!plan_) return 0;
  if (!plan_->expects(note.log_index, request)) {
    ++plan_stats_.misses_unexpected;
  } else if (!plan_->has_slot(note.log_index)) {
    ++plan_stats_.misses_long_lived;
    return 0;
  } else if (const auto offset = plan_->take(note)) {
    ++plan_stats_.hits;
    return plan_address_ + *offset;
  } else {
    ++plan_stats_.misses_unavailable;
  }
  drop_plan();
  return 0;
}

void AddressSpace::cancel_planned(std::uintptr_t address) {
  --plan_stats_.hits;
  ++plan_stats_.misses_unavailable;
  if (!is_planned(address)) {  // another thread has ended the plan meanwhile
    ranges_.give_back(address);
    return;
  }
  plan_->give_back(address - plan_address_);
  drop_plan();
}

std::uintptr_t AddressSpace::take(std::size_t size, std::size_t alignment, const BlockNote& note) {
  std::uintptr_t address = 0;
  if (keeps_survivors_together_ && alignment == kPageBytes &&
      log_.survived_last_cycle(note.log_index)) {
    address = survivors_.take(size, note, log_.survivor_bytes());
  }
  if (address == 0) address = take_best_fit(size, alignment, note);
  if (note.log_index == BlockNote::kUnlogged) {
    count_unlogged(size, 0);
    DeviceSlack& slack = policy_.retention.device_slack();
    const std::size_t peak = policy_.retention.peak_of_cycles();
    if (slack.ends_unmarked_cycle(size, peak)) slack.note_warm_moves(newly_moved_bytes(), peak);
  }
  return address;
}

std::uintptr_t AddressSpace::take_to_grow(std::size_t size, std::size_t alignment,
                                          std::size_t phase, const BlockNote& note) {
  // Without the room, two blocks that grow by turns would each keep moving past the other.
  std::uintptr_t address =
      are_addresses_scarce() ? 0 : ranges_.take(2 * size, alignment, note, phase);
  if (address == 0) address = take_best_fit(size, alignment, note, phase);
  count_unlogged(ranges_.size_at(address), 0);
  return address;
}

bool AddressSpace::resize(std::uintptr_t address, std::size_t size) {
  if (is_planned(address)) {
    ++plan_stats_.misses_unexpected;
    drop_plan();
  }
  BlockNote& note = *ranges_.note_of(address);
  const std::size_t size_before = ranges_.size_at(address);
  if (std::exchange(note.log_index, BlockNote::kUnlogged) != BlockNote::kUnlogged) {
    log_.spoil();
    count_unlogged(size_before, 0);
  }
  if (size <= size_before && size >= note.requested) return true;  // it keeps its room to grow
  if (!ranges_.resize(address, size)) return false;
  count_unlogged(size, size_before);
  return true;
}

std::uintptr_t AddressSpace::take_best_fit(std::size_t size, std::size_t alignment,
                                           const BlockNote& note, std::size_t phase) {
  if (const std::uintptr_t address = ranges_.take(size, alignment, note, phase)) return address;
  add_range_for(size + alignment);
  return ranges_.take(size, alignment, note, phase);
}

void AddressSpace::add_range_for(std::size_t size) {
  const std::size_t wanted = std::max({kFirstRangeBytes, table_.reserved_bytes(), 2 * size});
  if (are_addresses_scarce()) unmap_cold_frames();
  std::unique_ptr<Region> region = backing_.reserve(size, wanted);
  const std::uintptr_t address = address_of(region->data());
  const std::size_t bytes = region->size();
  ranges_.add_range(address, bytes);
  try {
    table_.add_region(std::move(region));
  } catch (...) {
    ranges_.remove_range_if_free(address, bytes);
    throw;
  }
}

void AddressSpace::trim() noexcept {
  if (are_addresses_scarce()) unmap_cold_frames();
  ranges_.compact();
}

void AddressSpace::unmap_cold_frames() noexcept try {
  survivors_.close();
  ranges_.remove_free_parts([&](std::uintptr_t address,
                                std::size_t size) { return table_.first_cold_run(address, size); },
                            [&](std::span<std::byte> run) { table_.unmap(run); });
} catch (const std::bad_alloc&) {
  return;  // the rest stay reserved
}

void AddressSpace::leave_out_of_plans(std::uintptr_t address) noexcept {
  BlockNote* const note = note_of(address);
  if (note == nullptr || note->log_index == BlockNote::kUnlogged) return;
  note->log_index = BlockNote::kUnlogged;
  count_unlogged(align_up(note->requested, kPageBytes), 0);
}

std::optional<BlockNote> AddressSpace::give_back(std::uintptr_t address,
                                                 std::uint32_t cycle) noexcept {
  std::optional<RangeAllocator::Freed> freed;
  if (!is_planned(address)) {
    freed = ranges_.give_back(address);
  } else if (const PlannedRange::Slot* const slot = plan_->give_back(address - plan_address_)) {
    freed = {slot->size, slot->note, false};
  }
  if (!freed) return std::nullopt;
  log_.note_free(cycle - freed->note.cycle, freed->note.log_index);
  if (freed->note.log_index == BlockNote::kUnlogged) count_unlogged(0, freed->size);
  return freed->note;
}

BlockNote* AddressSpace::note_of(std::uintptr_t address) noexcept {
  if (!is_planned(address)) return ranges_.note_of(address);
  PlannedRange::Slot* const slot = plan_->taken_at(address - plan_address_);
  return slot != nullptr ? &slot->note : nullptr;
}

void AddressSpace::count_unlogged(std::size_t added, std::size_t removed) noexcept {
  unlogged_bytes_ += added - removed;
  unlogged_peak_ = std::max(unlogged_peak_, unlogged_bytes_);
}

bool AddressSpace::begin_cycle(bool is_alone, std::size_t floor) noexcept {
  if (!is_alone) {
    log_.spoil();  // the requests of several threads interleave differently each time
    return false;
  }
  if (plan_ && has_plan_settled() && excess(floor) >= excess_before_plan_) {
    try {
      drop_plan();
    } catch (const std::bad_alloc&) {
      return false;  // the next entry tries again
    }
  }
  if (plan_ || table_.last_span() <= policy_.retention.tight_span(floor) ||
      !backoff_.is_enough(log_.run_length(), cycles_)) {
    return false;
  }
  backoff_.note_attempt(log_.run_length());
  return true;
}

void AddressSpace::adopt(std::unique_ptr<PlannedRange> plan, std::uint32_t cycle,
                         std::size_t floor) {
  ++plan_stats_.plans;
  const std::size_t height = plan->height();
  if (plan_ || height == 0 || height > most_to_reserve_ahead()) return;
  survivors_.close();
  // Best fit lets all blocks share frames. A plan shares none with those that it leaves out.
  const std::size_t transient =
      last_unlogged_peak_ - std::min(last_unlogged_peak_, unlogged_bytes_);
  const std::size_t span = align_up(height + transient, kFrameBytes) + bytes_outside(*plan, cycle);
  if (span >= table_.last_span() || span > pool_tuning::kPlanSlack.above(floor)) return;
  plan_address_ = take_best_fit(height, plan->alignment(), {});
  plan_cycle_ = table_.cycle();
  plan_ = std::move(plan);
  excess_before_plan_ = excess(floor);
  table_.spare({plan_address_, height});
  policy_.retention.note_plan(0);
}

std::ptrdiff_t AddressSpace::excess(std::size_t floor) const noexcept {
  return static_cast<std::ptrdiff_t>(table_.last_span() / kFrameBytes - floor / kFrameBytes);
}

/// The frames that stay busy with blocks that the plan will not replace, such as weights.
std::size_t AddressSpace::bytes_outside(const PlannedRange& plan, std::uint32_t cycle) const {
  std::vector<std::size_t> frames;
  ranges_.for_each_block([&](std::uintptr_t address, std::size_t size, const BlockNote& note) {
    if (note.cycle + 1 == cycle && plan.has_slot(note.log_index)) return;
    for (std::size_t frame = address / kFrameBytes; frame * kFrameBytes < address + size; ++frame) {
      frames.push_back(frame);
    }
  });
  std::sort(frames.begin(), frames.end());
  const auto distinct_end = std::unique(frames.begin(), frames.end());
  return static_cast<std::size_t>(distinct_end - frames.begin()) * kFrameBytes;
}

void AddressSpace::drop_plan() {
  std::size_t taken = 0;
  plan_->for_each_taken([&](const PlannedRange::Slot& /*slot*/) { ++taken; });
  ranges_.reserve_for(2 * taken);

  std::uintptr_t rest = plan_address_;
  plan_->for_each_taken([&](const PlannedRange::Slot& slot) {
    const std::uintptr_t address = plan_address_ + slot.offset;
    if (address != rest) {
      ranges_.cut(rest, address - rest, {});
      ranges_.give_back(rest);
    }
    ranges_.cut(address, slot.size, slot.note);
    rest = address + slot.size;
  });
  if (rest != plan_address_ + plan_->height()) ranges_.give_back(rest);
  plan_.reset();
  table_.spare({});
  policy_.retention.note_plan(std::nullopt);
}

void AddressSpace::end_cycle(CycleOverlap overlap, std::size_t floor) noexcept {
  ++cycles_;
  log_.end_cycle();
  if (overlap != CycleOverlap::None) log_.spoil();
  if (overlap == CycleOverlap::LongerCycle) return;
  last_unlogged_peak_ = std::exchange(unlogged_peak_, unlogged_bytes_);
  watch_moves();
  // Runs cost moves, so they wait until best fit has proved wasteful.
  keeps_survivors_together_ = log_.survivor_bytes() != 0 &&
                              (keeps_survivors_together_ || policy_.retention.is_fragmented(floor));
  if (!keeps_survivors_together_) survivors_.close();
  if (!plan_) return;
  backoff_.note_success(log_.run_length());
  if (has_plan_settled()) policy_.retention.note_plan(table_.last_span());
}

std::size_t AddressSpace::newly_moved_bytes() noexcept {
  const std::size_t in_all = table_.traffic().moved;
  return in_all - std::exchange(moved_before_cycle_, in_all);
}

/// It leaves out the moves that will end by themselves: those of the first cycles, which make an
/// optimizer's state, those that a plan is about to cure, and those that bring the pages to a plan.
void AddressSpace::watch_moves() noexcept {
  constexpr std::size_t kUnsettledCycles = 4;
  const std::size_t moved = newly_moved_bytes();
  const bool is_settling = plan_ ? table_.cycle() - plan_cycle_ <= 2
                                 : log_.run_length() > 1 && log_.run_length() < kUnsettledCycles;
  if (cycles_ > kUnsettledCycles && !is_settling)
    policy_.retention.device_slack().note_warm_moves(moved, policy_.retention.peak_of_cycles());
}

}  // namespace tenure::detail
