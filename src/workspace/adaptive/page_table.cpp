#include "workspace/adaptive/page_table.hpp"

#include <algorithm>
#include <utility>

#include "base/align.hpp"

namespace tenure::detail {

static_assert(WorkspaceStats::kPageBytes == kPageBytes);

namespace {

/// 1.04 times the floor, plus 4 MiB.
std::size_t pages_with_best_fit(std::size_t floor) noexcept {
  return (floor + floor / 25) / kPageBytes + 2;
}

/// 1.02 times the floor, plus 4 MiB.
std::size_t pages_with_a_plan(std::size_t floor) noexcept {
  return (floor + floor / 50) / kPageBytes + 2;
}

}  // namespace

PageTable::~PageTable() {
  for (const Segment& segment : segments_) {
    for (std::size_t index = 0; index < segment.pages.size(); ++index) {
      if (segment.pages[index].is_unmapped) continue;
      disown(segment, index);
    }
  }
}

void PageTable::add_region(std::unique_ptr<Region> region) {
  segments_.push_back({.region = std::move(region)});
}

std::span<std::byte> PageTable::first_cold_run(std::uintptr_t address, std::size_t bytes) noexcept {
  const std::uintptr_t start = align_up(address, kPageBytes);
  const std::uintptr_t stop = align_down(address + bytes, kPageBytes);
  if (start >= stop) return {};
  auto [segment, first, end] = pages_under(start, stop - start);
  const std::vector<Page>& pages = segment.pages;
  const auto is_cold = [&](std::size_t at) { return at >= pages.size() || !pages[at].is_resident; };
  while (first < end && !is_cold(first)) ++first;
  std::size_t last = first;
  while (last < end && is_cold(last)) ++last;
  return {segment.region->data() + first * kPageBytes, (last - first) * kPageBytes};
}

void PageTable::unmap(std::span<std::byte> cold_run) {
  const PageRun run = pages_under(address_of(cold_run.data()), cold_run.size());
  if (run.end > run.segment.pages.size()) extend(run.segment, run.end);
  for (std::size_t index = run.first; index < run.end; ++index) disown(run.segment, index);
  run.segment.region->unmap(run.first * kPageBytes, cold_run.size());
  for (std::size_t index = run.first; index < run.end; ++index) {
    run.segment.pages[index].is_unmapped = true;
  }
  run.segment.unmapped_pages += run.end - run.first;
  std::erase_if(segments_, [](const Segment& segment) {
    return segment.unmapped_pages * kPageBytes == segment.region->size();
  });
}

void PageTable::occupy(std::uintptr_t address, std::size_t bytes, std::size_t floor) {
  const PageRun run = pages_under(address, bytes);
  if (run.end > run.segment.pages.size()) extend(run.segment, run.end);

  highest_floor_ = std::max(highest_floor_, floor);
  std::size_t cold = 0;
  for (std::size_t index = run.first; index < run.end; ++index) {
    Page& page = run.segment.pages[index];
    if (page.blocks++ == 0) {
      if (page.is_resident) mark_idle(run.segment, index, false);
      if (page.last_busy_cycle != cycle_) ++span_;
      if (page.last_busy_cycle == kNeverBusy) {
        poisoner_.poison(run.segment.region->data() + index * kPageBytes, kPageBytes);
      }
    }
    if (!page.is_resident) ++cold;
  }
  if (cold != 0) {
    try {
      const std::size_t busy = resident_ - idle_ + cold;
      if (busy > budget_) throw OverBudget(busy * kPageBytes);
      warm(run, std::min(allowance(floor), budget_));
    } catch (...) {
      vacate(address, bytes);
      throw;
    }
  }
  cycle_peak_busy_ = std::max(cycle_peak_busy_, resident_ - idle_);
  if (cold != 0) shrink(floor);
}

void PageTable::vacate(std::uintptr_t address, std::size_t bytes) noexcept {
  const PageRun run = pages_under(address, bytes);
  for (std::size_t index = run.first; index < run.end; ++index) {
    Page& page = run.segment.pages[index];
    if (--page.blocks != 0) continue;
    page.last_busy_cycle = cycle_;
    if (page.is_resident) mark_idle(run.segment, index, true);
  }
}

void PageTable::follow_plan(std::uintptr_t address, std::size_t bytes) noexcept {
  planned_ = {address / kPageBytes, align_up(address + bytes, kPageBytes) / kPageBytes, cycle_};
}

void PageTable::end_cycle() noexcept {
  const std::size_t busy = resident_ - idle_;
  recent_busy_.push(std::exchange(cycle_peak_busy_, busy));
  last_span_ = std::exchange(span_, busy);
  ++cycle_;
}

bool PageTable::is_sprawling(std::size_t floor) const noexcept {
  return last_span_ > (are_pages_dear_ ? dear_allowance(floor) : pages_with_a_plan(floor));
}

bool PageTable::is_fragmented(std::size_t floor) const noexcept {
  return recent_busy_.newest() > pages_with_best_fit(floor) + 2;
}

std::size_t PageTable::reserved_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const Segment& segment : segments_) {
    bytes += segment.region->size() - segment.unmapped_pages * kPageBytes;
  }
  return bytes;
}

void PageTable::report(WorkspaceStats& stats) const noexcept {
  stats.resident_bytes = resident_ * kPageBytes;
  stats.capacity_bytes = std::max({span_, last_span_, resident_}) * kPageBytes;
  stats.pages_moved = moved_;
  stats.pages_committed = committed_;
  stats.pages_released = released_;
}

/// Never less than the loop lately needed: releasing that would only have it fault back in.
std::size_t PageTable::allowance(std::size_t floor) const noexcept {
  const std::size_t busy = std::max(recent_busy_.peak(), cycle_peak_busy_);
  const bool has_plan = planned_.end_page != 0;
  const std::size_t usual = are_pages_dear_ ? dear_allowance(floor)
                            : has_plan      ? pages_with_a_plan(floor)
                                            : pages_with_best_fit(floor);
  const std::size_t span =
      has_plan && has_plan_settled() ? std::min(last_span_, most_for_a_plan(floor)) : 0;
  return std::max({usual, busy, span});
}

/// 1.016 times the highest floor or, if the loop varies, 1.091 times, plus 4 MiB.
std::size_t PageTable::dear_allowance(std::size_t floor) const noexcept {
  const std::size_t highest = std::max(floor, highest_floor_);
  return (highest + highest / (loop_varies_ ? 11 : 64)) / kPageBytes + 2;
}

PageTable::PageRun PageTable::pages_under(std::uintptr_t address, std::size_t bytes) noexcept {
  for (Segment* segment = segments_.data();; ++segment) {
    const std::size_t offset = address - address_of(segment->region->data());
    const std::size_t first = offset / kPageBytes;
    if (first < segment->pages.size() ? !segment->pages[first].is_unmapped
                                      : offset < segment->region->size()) {
      return {*segment, first, align_up(offset + bytes, kPageBytes) / kPageBytes};
    }
  }
}

/// The highest idle page, of which there must be one, and up to `most - 1` idle ones just below.
PageTable::PageRun PageTable::highest_idle(std::size_t most) noexcept {
  if (const std::optional<PageRun> outside = highest_idle(most, planned_)) return *outside;
  return *highest_idle(most, {});
}

std::optional<PageTable::PageRun> PageTable::highest_idle(std::size_t most,
                                                          const Planned& spared) noexcept {
  for (std::size_t index = segments_.size(); index-- > 0;) {
    Segment& segment = segments_[index];
    const std::size_t base = address_of(segment.region->data()) / kPageBytes;
    const auto is_spared = [&](std::size_t page) {
      return base + page >= spared.first_page && base + page < spared.end_page;
    };
    std::size_t end = segment.idle.end_before(segment.pages.size());
    if (end != 0 && is_spared(end - 1)) {
      end = segment.idle.end_before(spared.first_page - std::min(base, spared.first_page));
    }
    if (end == 0) continue;
    std::size_t first = end - 1;
    while (first > 0 && end - first < most && segment.pages[first - 1].is_resident &&
           segment.pages[first - 1].blocks == 0 && !is_spared(first - 1)) {
      --first;
    }
    return PageRun{segment, first, end};
  }
  return std::nullopt;
}

void PageTable::disown(const Segment& segment, std::size_t page) noexcept {
  const std::byte* const first = segment.region->data() + page * kPageBytes;
  set_page_owner(first, kPageBytes, nullptr);
  if (segment.pages[page].last_busy_cycle != kNeverBusy) poisoner_.unpoison(first, kPageBytes);
}

void PageTable::extend(Segment& segment, std::size_t pages) {
  const std::size_t known = segment.pages.size();
  segment.idle.grow_to(pages);
  segment.pages.resize(pages);
  try {
    set_page_owner(segment.region->data() + known * kPageBytes, (pages - known) * kPageBytes,
                   &owner_);
  } catch (...) {
    segment.pages.resize(known);
    throw;
  }
}

void PageTable::warm(const PageRun& run, std::size_t allowed) {
  std::vector<Page>& pages = run.segment.pages;
  Region& region = *run.segment.region;

  // Downwards, as idle pages are taken, so that neighbours stay neighbours and their mappings
  // merge.
  std::size_t to_commit = 0;
  for (std::size_t index = run.end; index-- > run.first && idle_ > 0;) {
    if (pages[index].is_resident) continue;
    if (resident_ + to_commit >= allowed) {
      const PageRun donor = highest_idle(1);
      if (region.move_page_from(*donor.segment.region, donor.first * kPageBytes,
                                index * kPageBytes)) {
        mark_cold(donor.segment, donor.first);
        pages[index].is_resident = true;
        ++resident_;
        ++moved_;
        continue;
      }
      release(donor);
    }
    ++to_commit;
  }

  for (std::size_t first = run.first; first < run.end; ++first) {
    std::size_t end = first;
    while (end < run.end && !pages[end].is_resident) ++end;
    if (end == first) continue;
    region.commit(first * kPageBytes, (end - first) * kPageBytes);
    resident_ += end - first;
    committed_ += end - first;
    for (; first < end; ++first) pages[first].is_resident = true;
  }
}

void PageTable::release(const PageRun& run) noexcept {
  run.segment.region->release(run.first * kPageBytes, (run.end - run.first) * kPageBytes);
  for (std::size_t index = run.first; index < run.end; ++index) mark_cold(run.segment, index);
  released_ += run.end - run.first;
}

void PageTable::release_down_to(std::size_t pages) noexcept {
  while (resident_ > pages && idle_ > 0) release(highest_idle(resident_ - pages));
}

void PageTable::mark_idle(Segment& segment, std::size_t page, bool is_idle) noexcept {
  segment.idle.set(page, is_idle);
  idle_ = is_idle ? idle_ + 1 : idle_ - 1;
}

void PageTable::mark_cold(Segment& segment, std::size_t idle_page) noexcept {
  mark_idle(segment, idle_page, false);
  segment.pages[idle_page].is_resident = false;
  --resident_;
}

}  // namespace tenure::detail
