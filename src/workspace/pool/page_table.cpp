#include "workspace/pool/page_table.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/align.hpp"
#include "workspace/common/observation.hpp"
#include "workspace/common/paging_layer.hpp"

namespace tenure::detail {
namespace {

constexpr std::size_t kAdd = 1;
constexpr std::size_t kSubtract = SIZE_MAX;  // -1, in unsigned arithmetic

void forget_memory(PageTable::Frame& frame) noexcept {
  frame.resident = {};
  frame.resident_pages = {};
  frame.page_size = PageSize::Small;
  frame.reuse = {};
}

}  // namespace

PageTable::PageTable(Owner& owner, Poisoner poisoner, const MemoryTraits& memory) noexcept
    : owner_(owner),
      poisoner_(poisoner),
      memory_(memory),
      release_pages_(Pages::in(memory.release_bytes)) {}

PageTable::~PageTable() {
  note_traffic(0, holdings_.resident);
  for (const Segment& segment : segments_) {
    for (std::size_t index = 0; index < segment.frames.size(); ++index) {
      if (!segment.frames[index].is_unmapped) disown(segment, index);
    }
  }
}

void PageTable::add_region(std::unique_ptr<Region> region) {
  const std::uintptr_t base = address_of(region->data());
  const std::uintptr_t end = base + region->size();
  segments_.push_back({.region = std::move(region), .base = base, .end = end});
}

void PageTable::prepare(Extent extent) {
  Segment& segment = segment_of(extent.address);
  const std::size_t known = segment.frames.size();
  const std::size_t wanted = segment.index_of(extent.end() - 1) + 1;
  if (wanted <= known) return;
  segment.idle.grow_to(wanted);
  segment.with_holes.grow_to(wanted);
  segment.frames.resize(wanted);
  try {
    set_frame_owner(pointer_to(segment.base + known * kFrameBytes), (wanted - known) * kFrameBytes,
                    &owner_);
  } catch (...) {
    segment.frames.resize(known);
    throw;
  }
}

Extent PageTable::prepared_part(Extent extent) noexcept {
  const Segment& segment = segment_of(extent.address);
  const std::uintptr_t end = segment.base + segment.frames.size() * kFrameBytes;
  return {extent.address, std::min(extent.bytes, end - std::min(end, extent.address))};
}

PageTable::Shortfall PageTable::mark_busy(Extent extent) noexcept {
  Segment& segment = segment_of(extent.address);
  Shortfall shortfall;
  for_each_frame(extent, [&](Frame& frame, std::uintptr_t address, PageRange pages) {
    assert(frame.busy.count(pages).none());
    if (frame.busy_pages.none()) {
      if (frame.last_busy_cycle != cycle_) ++span_;
      if (frame.last_busy_cycle == 0) poisoner_.poison(pointer_to(address), kFrameBytes);
    }
    const std::size_t cold = cold_pages(frame, pages).bytes();
    shortfall.cold_bytes += cold;
    shortfall.cold_bytes_in_frames += frame.resident_pages.none() ? kFrameBytes : cold;
    change(segment, segment.index_of(address), [&] {
      frame.busy.set(pages);
      frame.busy_pages += pages.size();
    });
  });
  return shortfall;
}

void PageTable::mark_idle(Extent extent) noexcept {
  if (extent.bytes == 0) return;
  Segment& segment = segment_of(extent.address);
  for_each_frame(extent, [&](Frame& frame, std::uintptr_t address, PageRange pages) {
    assert(frame.busy.has_all(pages));
    change(segment, segment.index_of(address), [&] {
      frame.busy.clear(pages);
      frame.busy_pages -= pages.size();
      frame.may_release = true;
      if (frame.busy_pages.any()) return;
      frame.last_busy_cycle = cycle_;
      if (frame.page_size == PageSize::HugeOnBet) frame.page_size = PageSize::Huge;
    });
  });
}

std::size_t PageTable::cold_bytes(Extent extent) noexcept {
  Pages pages_in_all;
  for_each_frame(extent, [&](const Frame& frame, std::uintptr_t /*address*/, PageRange pages) {
    pages_in_all += cold_pages(frame, pages);
  });
  return pages_in_all.bytes();
}

void PageTable::commit(Extent extent, PageSize page_size) {
  if (extent.bytes == 0) return;
  Segment& segment = segment_of(extent.address);
  const auto make_resident = [&](std::size_t index, PageRange pages, PageSize size) {
    Frame& frame = segment.frames[index];
    const Pages added = cold_pages(frame, pages);
    if (added.none()) return;
    change(segment, index, [&] {
      frame.resident.set(in_release_units(pages));
      frame.resident_pages += added;
      frame.page_size = size;
      frame.may_release = true;
    });
    note_traffic(added.bytes(), 0);
  };

  const std::size_t end = segment.index_of(extent.end() - 1) + 1;
  for (std::size_t first = segment.index_of(extent.address); first < end;) {
    std::size_t cold_end = first;
    while (cold_end < end && segment.frames[cold_end].resident_pages.none()) ++cold_end;
    bool is_huge = false;
    if (const std::size_t bytes = (cold_end - first) * kFrameBytes; bytes != 0) {
      segment.region->commit(first * kFrameBytes, bytes);
      is_huge =
          segment.region->advise_huge(first * kFrameBytes, bytes, page_size != PageSize::Small);
    }
    // Each run is recorded before the next can fail, so that no committed memory goes uncounted.
    for (const std::size_t stop = std::max(cold_end, first + 1); first < stop; ++first) {
      const std::uintptr_t start = std::max(segment.base + first * kFrameBytes, extent.address);
      const std::size_t bytes = std::min(align_up(start + 1, kFrameBytes), extent.end()) - start;
      make_resident(first, is_huge ? PageRange() : PageRange::under(start, bytes),
                    is_huge ? page_size : PageSize::Small);
    }
  }
}

void PageTable::advise_huge(Extent frames) noexcept {
  if (frames.bytes == 0 || pool_has_frames()) return;
  Segment& segment = segment_of(frames.address);
  if (!segment.region->advise_huge(frames.address - segment.base, frames.bytes, true)) return;
  for_each_frame(frames, [&](Frame& frame, std::uintptr_t address, PageRange /*pages*/) {
    change(segment, segment.index_of(address), [&] { frame.page_size = PageSize::Huge; });
  });
}

bool PageTable::move(std::uintptr_t source, std::uintptr_t target, std::size_t bytes) {
  Segment& from = segment_of(source);
  Segment& to = segment_of(target);
  if (pool_has_frames() ||
      !to.region->move_frame_from(*from.region, source - from.base, target - to.base))
    return false;
  if (paging_layer != nullptr) paging_layer->note_move(source, target);
  for (std::size_t offset = 0; offset < bytes; offset += kFrameBytes) {
    Frame& giver = from.frames[from.index_of(source + offset)];
    Frame& taker = to.frames[to.index_of(target + offset)];
    assert(giver.busy_pages.none() && taker.resident_pages.none());
    change(to, to.index_of(target + offset), [&] {
      taker.resident = giver.resident;
      taker.resident_pages = giver.resident_pages;
      taker.page_size = giver.page_size;
      taker.reuse = giver.reuse;
      taker.may_release = true;
    });
    change(from, from.index_of(source + offset), [&] { forget_memory(giver); });
  }
  traffic_.moved += bytes;
  return true;
}

void PageTable::release_frames(Extent frames) noexcept {
  if (frames.bytes == 0) return;
  Segment& segment = segment_of(frames.address);
  const std::size_t resident_before = holdings_.resident;
  if (paging_layer != nullptr) paging_layer->give_back(frames);
  const bool is_released = segment.region->release(frames.address - segment.base, frames.bytes);
  for_each_frame(frames, [&](Frame& frame, std::uintptr_t address, PageRange /*pages*/) {
    assert(frame.busy_pages.none() || memory_.remap_stalls_device);
    change(segment, segment.index_of(address), [&] {
      frame.may_release = is_released;
      if (is_released) forget_memory(frame);
    });
  });
  note_traffic(0, resident_before - holdings_.resident);
}

void PageTable::release_holes(std::size_t wanted_bytes) noexcept {
  const std::size_t goal = holdings_.resident - std::min(holdings_.resident, wanted_bytes);
  for (std::size_t place = segments_.size(); place-- > 0;) {
    Segment& segment = segments_[place];
    for (std::size_t end = segment.with_holes.end_before(segment.frames.size());
         end != 0 && holdings_.resident > goal; end = segment.with_holes.end_before(end - 1)) {
      release_holes_of(segment, end - 1);
    }
  }
}

void PageTable::release_holes_of(Segment& segment, std::size_t index) noexcept {
  Frame& frame = segment.frames[index];
  const std::size_t resident_before = holdings_.resident;
  change(segment, index, [&] {
    frame.may_release = false;
    if (pool_has_frames()) return;
    frame.busy.for_each_run({}, /*of_members=*/false, [&](PageRange run) {
      run = {align_up(run.first, release_pages_.count), align_down(run.end, release_pages_.count)};
      const Pages pages = frame.resident.count(run);
      const Extent in_region = run.in(index * kFrameBytes);
      if (pages.none() || !segment.region->release(in_region.address, in_region.bytes)) return;
      frame.resident.clear(run);
      frame.resident_pages -= pages;
      frame.page_size = PageSize::Small;
      frame.reuse = {};
    });
  });
  note_traffic(0, resident_before - holdings_.resident);
}

void PageTable::release_frozen(Extent vacated) noexcept {
  if (paging_layer == nullptr || !paging_layer->may_be_frozen(vacated)) return;
  Extent run;
  for_each_frame(vacated, [&](const Frame& frame, std::uintptr_t address, PageRange /*pages*/) {
    if (frame.busy_pages.none() && paging_layer->may_be_frozen({address, kFrameBytes})) {
      run = {address, run.bytes + kFrameBytes};
    } else {
      release_frames(std::exchange(run, {}));
    }
  });
  release_frames(run);
}

void PageTable::tidy() noexcept {
  for (Segment& segment : segments_) {
    const auto is_empty = [&](std::size_t index) {
      const Frame& frame = segment.frames[index];
      return frame.resident_pages.none() && frame.busy_pages.none() && !frame.is_unmapped;
    };
    for (std::size_t first = 0; first < segment.frames.size(); ++first) {
      std::size_t end = first;
      while (end < segment.frames.size() && is_empty(end)) ++end;
      if (end == first) {
        change(segment, first, [&] { segment.frames[first].may_release = true; });
        continue;
      }
      if (memory_.is_private_ram) {
        release_frames({segment.base + first * kFrameBytes, (end - first) * kFrameBytes});
      }
      first = end - 1;
    }
  }
  assert(is_consistent());
}

std::optional<Extent> PageTable::highest_idle(std::size_t most_bytes) noexcept {
  if (const std::optional<Extent> outside = highest_idle(most_bytes, spared_)) return outside;
  return spared_.bytes != 0 ? highest_idle(most_bytes, {}) : std::nullopt;
}

std::optional<Extent> PageTable::highest_idle(std::size_t most_bytes, Extent spared) noexcept {
  for (std::size_t place = segments_.size(); place-- > 0;) {
    const Segment& segment = segments_[place];
    const auto is_spared = [&](std::size_t index) {
      const std::uintptr_t address = segment.base + index * kFrameBytes;
      return address < spared.end() && address + kFrameBytes > spared.address;
    };
    std::size_t end = segment.idle.end_before(segment.frames.size());
    if (end != 0 && is_spared(end - 1)) {
      end = segment.idle.end_before(segment.index_of(spared.address));
    }
    if (end == 0) continue;
    std::size_t first = end - 1;
    while (first > 0 && (end - first + 1) * kFrameBytes <= most_bytes &&
           segment.idle.contains(first - 1) && !is_spared(first - 1)) {
      --first;
    }
    return Extent{segment.base + first * kFrameBytes, (end - first) * kFrameBytes};
  }
  return std::nullopt;
}

bool PageTable::is_idle(Extent frames) noexcept {
  const Segment& segment = segment_of(frames.address);
  const std::size_t end = segment.index_of(frames.end());
  std::size_t index = segment.index_of(frames.address);
  while (index < end && segment.idle.contains(index)) ++index;
  return index == end;
}

Extent PageTable::cold_run_around(std::uintptr_t frame, std::size_t most_bytes) {
  const Segment& segment = segment_of(frame);
  Extent run{frame, kFrameBytes};
  for (std::size_t bytes = 2 * kFrameBytes; bytes <= most_bytes; bytes *= 2) {
    const Extent longer{segment.base + align_down(frame - segment.base, bytes), bytes};
    if (longer.end() > segment.end) break;
    const std::size_t end = std::min(segment.index_of(longer.end()), segment.frames.size());
    std::size_t index = segment.index_of(longer.address);
    while (index < end && segment.frames[index].resident_pages.none() &&
           !segment.frames[index].is_unmapped) {
      ++index;
    }
    if (index < end) break;
    run = longer;
  }
  prepare(run);
  return run;
}

double PageTable::touched_share(Extent extent) noexcept {
  const Segment& segment = segment_of(extent.address);
  return segment.region->touched_share(extent.address - segment.base, extent.bytes);
}

std::span<std::byte> PageTable::first_cold_run(std::uintptr_t address, std::size_t bytes) noexcept {
  const Extent frames = Extent{address, bytes}.whole_frames();
  if (frames.bytes == 0) return {};
  const Segment& segment = segment_of(frames.address);
  const auto is_cold = [&](std::size_t index) {
    return index >= segment.frames.size() || segment.frames[index].resident_pages.none();
  };
  const std::size_t end = segment.index_of(frames.end());
  std::size_t first = segment.index_of(frames.address);
  while (first < end && !is_cold(first)) ++first;
  std::size_t last = first;
  while (last < end && is_cold(last)) ++last;
  return {pointer_to(segment.base + first * kFrameBytes), (last - first) * kFrameBytes};
}

void PageTable::unmap(std::span<std::byte> cold_run) {
  const Extent frames{address_of(cold_run.data()), cold_run.size()};
  Segment& segment = segment_of(frames.address);
  // A process that is already past its limit has no memory for records of the unused end.
  const bool is_at_end = frames.end() == segment.end;
  if (!is_at_end) prepare(frames);
  const Extent recorded = prepared_part(frames);
  if (is_at_end) segment.end = recorded.end();
  for_each_frame(recorded, [&](Frame& frame, std::uintptr_t address, PageRange /*pages*/) {
    disown(segment, segment.index_of(address));
    frame.is_unmapped = true;
  });
  segment.region->unmap(frames.address - segment.base, frames.bytes);
  segment.unmapped_frames += frames.bytes / kFrameBytes;
  std::erase_if(segments_, [](const Segment& other) {
    return other.unmapped_frames * kFrameBytes == other.region->size();
  });
}

void PageTable::end_cycle() noexcept {
  last_span_ = std::exchange(span_, busy_frames_);
  cycle_ = std::max<std::uint32_t>(cycle_ + 1, 1);
}

std::size_t PageTable::reserved_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const Segment& segment : segments_) {
    bytes += segment.region->size() - segment.unmapped_frames * kFrameBytes;
  }
  return bytes;
}

bool PageTable::is_consistent() const noexcept {
  Holdings total;
  for (const Segment& segment : segments_) {
    for (const Frame& frame : segment.frames) {
      bool is_backed = true;
      frame.busy.for_each_run({}, /*of_members=*/true,
                              [&](PageRange run) { is_backed &= frame.resident.has_all(run); });
      if (!is_backed || frame.busy.count() != frame.busy_pages ||
          frame.resident.count() != frame.resident_pages) {
        return false;
      }
      total.resident += frame.resident_pages.bytes();
      total.busy += frame.busy_pages.bytes();
      if (frame.busy_pages.any()) total.pinned += frame.resident_pages.bytes();
    }
  }
  return total.resident == holdings_.resident && total.busy == holdings_.busy &&
         total.pinned == holdings_.pinned &&
         total.resident == traffic_.committed - traffic_.released;
}

PageTable::Segment& PageTable::segment_of(std::uintptr_t address) noexcept {
  for (Segment* segment = segments_.data();; ++segment) {
    assert(segment != segments_.data() + segments_.size());
    const std::size_t index = segment->index_of(address);
    if (index < segment->frames.size() ? !segment->frames[index].is_unmapped
                                       : address >= segment->base && address < segment->end) {
      return *segment;
    }
  }
}

template <class Change>
void PageTable::change(Segment& segment, std::size_t index, Change change_frame) noexcept {
  const Frame& frame = segment.frames[index];
  count(frame, kSubtract);
  change_frame();
  count(frame, kAdd);
  segment.idle.set(index,
                   frame.busy_pages.none() && frame.resident_pages.any() && frame.may_release);
  segment.with_holes.set(index, has_holes(frame));
}

inline void PageTable::count(const Frame& frame, std::size_t sign) noexcept {
  const std::size_t resident = frame.resident_pages.bytes();
  const bool is_busy = frame.busy_pages.any();
  holdings_.resident += sign * resident;
  holdings_.busy += sign * frame.busy_pages.bytes();
  holdings_.pinned += is_busy ? sign * resident : 0;
  busy_frames_ += is_busy ? sign : 0;
  releasable_frames_ +=
      (is_busy ? has_holes(frame) : resident != 0 && frame.may_release) ? sign : 0;
  huge_frames_ += frame.page_size == PageSize::Huge ? sign : 0;
  open_bets_ += frame.page_size == PageSize::HugeOnBet ? sign : 0;
}

bool PageTable::has_holes(const Frame& frame) const noexcept {
  return frame.busy_pages.any() && frame.resident_pages > frame.busy_pages && frame.may_release &&
         release_pages_ < kPagesPerFrame;
}

PageRange PageTable::in_release_units(PageRange pages) const noexcept {
  return {align_down(pages.first, release_pages_.count), align_up(pages.end, release_pages_.count)};
}

inline Pages PageTable::cold_pages(const Frame& frame, PageRange pages) const noexcept {
  if (frame.resident_pages == kPagesPerFrame) return {};
  const PageRange units = in_release_units(pages);
  if (frame.resident_pages.none()) return units.size();
  return frame.resident.has_all(units) ? Pages() : units.size() - frame.resident.count(units);
}

void PageTable::note_traffic(std::size_t committed, std::size_t released) noexcept {
  traffic_.committed += committed;
  traffic_.released += released;
  if (memory_.is_private_ram)
    count_resident_change(static_cast<std::ptrdiff_t>(committed - released));
}

void PageTable::disown(const Segment& segment, std::size_t index) noexcept {
  const std::byte* const first = pointer_to(segment.base + index * kFrameBytes);
  set_frame_owner(first, kFrameBytes, nullptr);
  if (segment.frames[index].last_busy_cycle != 0) poisoner_.unpoison(first, kFrameBytes);
}

}  // namespace tenure::detail
