#include "workspace/adaptive/placer.hpp"

#include <tenure/base/errors.hpp>

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "base/align.hpp"

namespace tenure::detail {
namespace {

/// Addresses are nearly free, and blocks coalesce only within one range.
constexpr std::size_t kFirstRangeBytes = std::size_t{4} << 30;

}  // namespace

std::uintptr_t Placer::take(std::size_t size, std::size_t alignment, Occupancy::Note note,
                            bool in_cycle, std::size_t floor) {
  std::uintptr_t address = 0;
  if (in_cycle) {
    const CycleLog::Request request{size, static_cast<std::uint32_t>(alignment)};
    note.position = log_.add(request);
    if (plan_) address = take_planned(request, note, floor);
  }
  if (address == 0) {
    if (keeps_survivors_together_ && alignment <= Occupancy::kGranule &&
        log_.survived_last_cycle(note.position)) {
      address = survivors_.take(size, note, log_.survivor_bytes());
    }
    if (address == 0) address = take_addresses(size, alignment, note);
    try {
      pages_.occupy(address, size, floor);
    } catch (...) {
      occupancy_.give_back(address);
      throw;
    }
  }
  if (note.position == CycleLog::kNever) unrecorded_.charge(size);
  ++live_blocks_;
  return address;
}

/// 0 if best fit has to place it.
std::uintptr_t Placer::take_planned(const CycleLog::Request& request, const Occupancy::Note& note,
                                    std::size_t floor) {
  if (!plan_->expects(note.position, request)) {
    ++plan_stats_.misses_unexpected;
  } else if (!plan_->has_slot(note.position)) {
    ++plan_stats_.misses_long_lived;
    return 0;
  } else if (const auto offset = plan_->take(note)) {
    try {
      pages_.occupy(plan_address_ + *offset, request.size, floor);
      ++plan_stats_.hits;
      return plan_address_ + *offset;
    } catch (const std::exception&) {  // such as a full disk, on which the old pages may still do
      plan_->give_back(*offset);
      ++plan_stats_.misses_unavailable;
    }
  } else {
    ++plan_stats_.misses_unavailable;
  }
  drop_plan();
  return 0;
}

std::uintptr_t Placer::take_addresses(std::size_t size, std::size_t alignment,
                                      const Occupancy::Note& note) {
  if (const std::uintptr_t address = occupancy_.take(size, alignment, note)) return address;
  add_range_for(size + alignment);
  return occupancy_.take(size, alignment, note);
}

void Placer::add_range_for(std::size_t size) {
  const std::size_t wanted = std::max({kFirstRangeBytes, pages_.reserved_bytes(), 2 * size});
  if (are_addresses_scarce()) unmap_cold_pages();
  std::unique_ptr<Region> region;
  try {
    region = backing_.reserve(size, wanted);
  } catch (const OutOfMemory&) {
    if (!are_addresses_scarce()) throw;
    trim();
    region = backing_.reserve(size, wanted);
  }
  const std::uintptr_t address = address_of(region->data());
  const std::size_t bytes = region->size();
  occupancy_.add_range(address, bytes);
  try {
    pages_.add_region(std::move(region));
  } catch (...) {
    occupancy_.remove_range_if_free(address, bytes);
    throw;
  }
}

void Placer::trim() noexcept {
  pages_.release_idle();
  if (are_addresses_scarce()) unmap_cold_pages();
}

void Placer::unmap_cold_pages() noexcept try {
  survivors_.close();
  occupancy_.remove_free_parts(
      [&](std::uintptr_t address, std::size_t size) {
        return pages_.first_cold_run(address, size);
      },
      [&](std::span<std::byte> run) { pages_.unmap(run); });
} catch (const std::bad_alloc&) {
  return;  // the rest stay reserved
}

std::optional<Occupancy::Note> Placer::give_back(std::uintptr_t address,
                                                 std::uint32_t cycle) noexcept {
  if (address == survivors_.unused_end()) return std::nullopt;
  std::optional<Occupancy::Freed> freed;
  if (!is_planned(address)) {
    freed = occupancy_.give_back(address);
  } else if (const PlannedRange::Slot* const slot = plan_->give_back(address - plan_address_)) {
    freed = {slot->size, slot->note, false};
  }
  if (!freed) return std::nullopt;
  pages_.vacate(address, freed->size);
  log_.note_free(cycle - freed->note.cycle, freed->note.position);
  if (freed->note.position == CycleLog::kNever) unrecorded_.refund(freed->size);
  --live_blocks_;
  return freed->note;
}

Occupancy::Note* Placer::note_of(std::uintptr_t address) noexcept {
  if (!is_planned(address)) return occupancy_.note_of(address);
  PlannedRange::Slot* const slot = plan_->taken_at(address - plan_address_);
  return slot != nullptr ? &slot->note : nullptr;
}

bool Placer::begin_cycle(bool is_alone, std::size_t floor) noexcept {
  pages_.shrink(floor);
  if (!is_alone) {
    log_.spoil();  // the requests of several threads interleave differently each time
    return false;
  }
  if (plan_ && pages_.has_plan_settled() && excess(floor) >= excess_before_plan_) {
    try {
      drop_plan();
    } catch (const std::bad_alloc&) {
      return false;  // the next entry tries again
    }
  }
  if (plan_ || !pages_.is_sprawling(floor) || !patience_.is_enough(log_.run_length(), cycles_)) {
    return false;
  }
  patience_.note_attempt(log_.run_length());
  return true;
}

void Placer::adopt(std::unique_ptr<PlannedRange> plan, std::uint32_t cycle, std::size_t floor) {
  ++plan_stats_.plans;
  const std::size_t height = plan->height();
  if (plan_ || height == 0 || height > most_to_reserve_ahead()) return;
  survivors_.close();
  // Best fit lets all blocks share pages. A plan shares none with those that it leaves out.
  const std::size_t transient = unrecorded_peak_ - std::min(unrecorded_peak_, unrecorded_.live());
  const std::size_t pages =
      align_up(height + transient, kPageBytes) / kPageBytes + pages_outside(*plan, cycle);
  if (pages >= pages_.span() || pages > PageTable::most_for_a_plan(floor)) return;
  plan_address_ = take_addresses(height, plan->alignment(), {});
  pages_.follow_plan(plan_address_, height);
  plan_ = std::move(plan);
  excess_before_plan_ = excess(floor);
}

std::ptrdiff_t Placer::excess(std::size_t floor) const noexcept {
  return static_cast<std::ptrdiff_t>(pages_.span() - floor / kPageBytes);
}

/// The pages that stay busy with blocks that the plan will not replace, such as weights.
std::size_t Placer::pages_outside(const PlannedRange& plan, std::uint32_t cycle) const {
  std::vector<std::size_t> pages;
  occupancy_.for_each_block([&](std::uintptr_t address, std::size_t size, const auto& note) {
    if (note.cycle + 1 == cycle && plan.has_slot(note.position)) return;
    for (std::size_t page = address / kPageBytes; page * kPageBytes < address + size; ++page) {
      pages.push_back(page);
    }
  });
  std::sort(pages.begin(), pages.end());
  return static_cast<std::size_t>(std::unique(pages.begin(), pages.end()) - pages.begin());
}

void Placer::drop_plan() {
  std::size_t taken = 0;
  plan_->for_each_taken([&](const PlannedRange::Slot& /*slot*/) { ++taken; });
  occupancy_.reserve_for(2 * taken);

  std::uintptr_t rest = plan_address_;
  plan_->for_each_taken([&](const PlannedRange::Slot& slot) {
    const std::uintptr_t address = plan_address_ + slot.offset;
    if (address != rest) {
      occupancy_.cut(rest, address - rest, {});
      occupancy_.give_back(rest);
    }
    occupancy_.cut(address, slot.size, slot.note);
    rest = address + slot.size;
  });
  if (rest != plan_address_ + plan_->height()) occupancy_.give_back(rest);
  pages_.forget_plan();
  plan_.reset();
}

void Placer::end_cycle(Company company, std::size_t floor) noexcept {
  ++cycles_;
  log_.end_cycle();
  if (company != Company::None) log_.spoil();
  if (company == Company::LongerCycle) return;
  unrecorded_peak_ = unrecorded_.end_cycle();
  pages_.end_cycle();
  constexpr std::size_t kUnsettledCycles = 3;  // the first make an optimizer's state, for one
  if (cycles_ > kUnsettledCycles && log_.run_length() <= 1) pages_.note_that_loop_varies();
  // Runs cost page moves, so they wait until best fit has proved wasteful.
  keeps_survivors_together_ =
      log_.survivor_bytes() != 0 && (keeps_survivors_together_ || pages_.is_fragmented(floor));
  if (!keeps_survivors_together_) survivors_.close();
  if (!plan_) return;
  patience_.note_success(log_.run_length());
  pages_.shrink(floor);
}

void Placer::report(WorkspaceStats& stats) const noexcept {
  pages_.report(stats);
  stats.planning = plan_stats_;
}

}  // namespace tenure::detail
