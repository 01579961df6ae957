#include "workspace/pool/page_supply.hpp"

#include <algorithm>
#include <cassert>
#include <utility>

#include "workspace/common/paging_layer.hpp"

namespace tenure::detail {
namespace {

using Frame = PageTable::Frame;

}  // namespace

void DirtyExtents::add(Extent extent) noexcept {
  Extent* const last = count_ != 0 ? &extents_[count_ - 1] : nullptr;
  if (last == nullptr || (count_ < extents_.size() && extent.end() != last->address)) {
    extents_[count_++] = extent;
    return;
  }
  const std::uintptr_t first = std::min(last->address, extent.address);
  *last = {first, std::max(last->end(), extent.end()) - first};
}

bool PageSupply::occupy(const Order& order) {
  const Holdings& now = table_.holdings();
  if (now.busy + order.extent.bytes > policy_.retention.budget()) return false;
  table_.prepare(order.extent);
  if (order.has_frames) return occupy_frames(order.extent), true;
  if (memory_.is_private_ram) renew_idle_frames(order);

  const PageTable::Shortfall shortfall = table_.mark_busy(order.extent);
  if (shortfall.cold_bytes == 0) {
    if (order.dirty != nullptr) order.dirty->add(order.extent);
    policy_.note_request(now, 0);
    return true;
  }
  try {
    if (fill(order, shortfall)) return true;
  } catch (...) {
    table_.mark_idle(order.extent);
    throw;
  }
  table_.mark_idle(order.extent);
  return false;
}

/// The layer's frames hold anything where no block lies, so none of their pages may count as cold.
void PageSupply::occupy_frames(Extent extent) {
  table_.commit(extent.touched_frames(), PageSize::Small);
  table_.mark_busy(extent);
  policy_.note_request(table_.holdings(), 0);
}

bool PageSupply::fill(const Order& order, const PageTable::Shortfall& shortfall) {
  const Holdings& now = table_.holdings();
  const Allowance allowed = policy_.retention.allowance_with(now.busy);
  std::size_t cold = shortfall.cold_bytes;
  if (memory_.remap_stalls_device) {
    chunks_.fill(order.extent, allowed.for_frames);
    if (order.dirty != nullptr) order.dirty->add(order.extent);
    policy_.note_request(now, cold);
    return true;
  }

  const std::size_t budget = policy_.retention.budget();
  const Holdings expected{now.resident + cold, now.busy,
                          now.pinned + shortfall.cold_bytes_in_frames};
  if (policy_.retention.budget_spent(expected, order.is_last_resort) > budget) return false;
  if (order.fill == Fill::Warm) {
    move_idle_frames_in(order.extent, shortfall.cold_bytes_in_frames, allowed.for_frames);
    cold = table_.cold_bytes(order.extent);
  }
  release_down_to(allowed.less(cold));
  if (now.resident + cold > budget) return false;  // the system may have refused a release
  if (order.dirty != nullptr) list_dirty(order.extent, *order.dirty);
  commit(order, allowed.for_holes);
  policy_.note_request(now, order.fill == Fill::Warm ? cold : 0);
  assert(now.resident <= budget);
  return true;
}

void PageSupply::vacate(Extent extent) noexcept {
  table_.mark_idle(extent);
  if (!pool_has_frames()) table_.release_frozen(extent);
  if (memory_.remap_stalls_device) chunks_.note_free(extent);
  policy_.retention.note_free(table_.holdings());
}

/// Frames that have been used before have their small pages, and must earn a huge one.
void PageSupply::advise_huge(Extent frames) noexcept {
  if (!policy_.huge_pages.starts_huge(/*request_wants_it=*/true)) return;
  Extent run{frames.end(), 0};
  table_.for_each_frame(frames, [&](const Frame& frame, std::uintptr_t address, PageRange) {
    if (frame.page_size == PageSize::Small && frame.busy_pages == kPagesPerFrame &&
        frame.reuse == FrameReuse()) {
      run = {address, run.bytes + kFrameBytes};
    } else {
      table_.advise_huge(std::exchange(run, {address, 0}));
    }
  });
  table_.advise_huge(run);
}

bool PageSupply::needs_wait(Extent extent) {
  table_.prepare(extent);
  if (table_.cold_bytes(extent) == 0) return false;
  const Allowance allowed = policy_.retention.allowance_with(table_.holdings().busy + extent.bytes);
  return chunks_.needs_wait(extent, allowed.for_frames);
}

/// Before a block is laid on them, idle frames can lose their memory or get a huge page.
void PageSupply::renew_idle_frames(const Order& order) {
  if (is_sparse(order.fill)) return release_for_sparse_block(order);
  table_.for_each_frame(order.extent, [&](Frame& frame, std::uintptr_t address, PageRange pages) {
    make_huge_if_earned(frame, address, pages.size());
    if (order.fill == Fill::Warm) frame.last_placed = policy_.clock.now();
  });
}

void PageSupply::release_for_sparse_block(const Order& order) noexcept {
  const Extent frames = order.extent.whole_frames();
  Extent run{frames.end(), 0};
  table_.for_each_frame(frames, [&](Frame& frame, std::uintptr_t address, PageRange) {
    if (order.fill == Fill::Scratch && frame.resident_pages.any() &&
        policy_.clock.is_recent(frame.last_placed)) {
      table_.release_frames(std::exchange(run, {address, 0}));
    } else {
      frame.last_placed.reset();
      run = {address, run.bytes + kFrameBytes};
    }
  });
  table_.release_frames(run);
}

Extent PageSupply::own_frames(Extent block) noexcept {
  Extent longest;
  Extent run;
  table_.for_each_frame(block.whole_frames(),
                        [&](const Frame& frame, std::uintptr_t address, PageRange) {
                          run = {address, frame.last_placed ? 0 : run.bytes + kFrameBytes};
                          if (run.bytes > longest.bytes) longest = run;
                        });
  return longest;
}

/// The small pages go first, so that the kernel can make the huge page out of them.
void PageSupply::make_huge_if_earned(Frame& frame, std::uintptr_t address, Pages used_pages) {
  const double resident_share = static_cast<double>(frame.resident_pages.bytes()) / kFrameBytes;
  if (frame.page_size != PageSize::Small || resident_share < pool_tuning::kShareForHuge) return;
  const bool is_idle = frame.busy_pages.none();
  const bool is_from_earlier_cycle = is_idle && frame.last_busy_cycle != table_.cycle();
  if (!policy_.huge_pages.is_earned(frame.reuse, used_pages, is_from_earlier_cycle) || !is_idle) {
    return;
  }
  const Extent extent{address, kFrameBytes};
  const std::size_t added = kFrameBytes - frame.resident_pages.bytes();
  if (table_.holdings().resident + added > policy_.retention.budget()) return;
  if (table_.touched_share(extent) >= pool_tuning::kShareForHuge) {
    table_.release_frames(extent);
    table_.commit(extent, PageSize::Huge);
    policy_.huge_pages.note_made_huge();
  }
  if (frame.page_size == PageSize::Small) frame.reuse = {.has_failed = true};
}

/// `needed` counts each frame without memory in full, because its rest will soon be used too. This
/// goes downwards, as idle frames are taken, so that neighbours stay neighbours and their mappings
/// merge.
void PageSupply::move_idle_frames_in(Extent extent, std::size_t needed, std::size_t allowed) {
  table_.for_each_frame(extent, [&](const Frame& frame, std::uintptr_t address, PageRange pages) {
    while (frame.resident_pages.none() && table_.holdings().resident + needed > allowed) {
      const std::optional<Extent> donor = table_.highest_idle(kFrameBytes);
      if (!donor) return;
      Frame& giver = table_.frame_at(donor->address);
      make_huge_if_earned(giver, donor->address, pages.size());
      const bool was_huge = giver.page_size != PageSize::Small;
      if (!table_.move(donor->address, address)) {
        table_.release_frames(*donor);
        // Where frames cannot move, one that had earned a huge page passes that on.
        if (was_huge && giver.resident_pages.none()) {
          table_.commit(pages.in(address), PageSize::Huge);
        }
      }
      needed -= frame.resident_pages.bytes();
    }
  });
}

void PageSupply::commit(const Order& order, std::size_t allowed) {
  if (policy_.huge_pages.starts_huge(order.wants_huge_pages)) {
    table_.commit(order.extent.whole_frames(), PageSize::Huge);
  }
  if (order.fill == Fill::Warm &&
      policy_.huge_pages.may_bet(table_.huge_frames(), table_.open_bets())) {
    std::size_t expected = table_.holdings().resident + table_.cold_bytes(order.extent);
    table_.for_each_frame(order.extent, [&](Frame& frame, std::uintptr_t address, PageRange pages) {
      const Extent wanted = pages.in(address);
      if (frame.resident_pages.any()) return;
      const std::size_t extra = kFrameBytes - table_.cold_bytes(wanted);
      if ((extra == 0 || expected + extra <= allowed) &&
          policy_.huge_pages.may_bet(table_.huge_frames(), table_.open_bets())) {
        table_.commit(wanted, PageSize::HugeOnBet);
        expected += extra;
      }
    });
  }
  table_.commit(order.extent, PageSize::Small);
}

void PageSupply::list_dirty(Extent extent, DirtyExtents& dirty) noexcept {
  if (!memory_.is_zero_when_fresh) return dirty.add(extent);
  table_.for_each_frame(extent, [&](const Frame& frame, std::uintptr_t address, PageRange pages) {
    frame.resident.for_each_run(pages, /*of_members=*/true,
                                [&](PageRange run) { dirty.add(run.in(address)); });
  });
}

std::size_t PageSupply::move_busy_frames(Extent source, std::uintptr_t target) {
  if (!memory_.is_private_ram || source.bytes == 0) return 0;
  table_.prepare({target, source.bytes});
  table_.release_frames({target, source.bytes});
  std::size_t moved = 0;
  for (; moved < source.bytes; moved += kFrameBytes) {
    const Extent from{source.address + moved, kFrameBytes};
    if (table_.frame_at(target + moved).resident_pages.any()) break;
    table_.mark_idle(from);
    const bool has_moved = table_.move(from.address, target + moved);
    table_.mark_busy(has_moved ? Extent{target + moved, kFrameBytes} : from);
    if (!has_moved) break;
  }
  return moved;
}

std::size_t PageSupply::shrink(std::size_t most_bytes) noexcept {
  // The layer gives back its own idle frames, and needs descriptors that the releaser lacks.
  if (pool_has_frames()) return 0;
  const std::size_t before = table_.holdings().resident;
  const std::size_t least = before - std::min(before, most_bytes);
  const Allowance allowed = policy_.retention.allowance();
  release_down_to({std::max(allowed.for_frames, least), std::max(allowed.for_holes, least)});
  const std::size_t released = before - table_.holdings().resident;
  policy_.retention.note_shrink(released, table_.holdings());
  return released;
}

void PageSupply::release_all_idle() noexcept {
  table_.tidy();
  release_down_to({});
  policy_.note_trim(table_.holdings());
}

void PageSupply::release_down_to(Allowance allowed) noexcept {
  if (memory_.remap_stalls_device) return chunks_.release_down_to(allowed.for_frames);
  const Holdings& now = table_.holdings();
  while (now.resident > allowed.for_frames) {
    const std::optional<Extent> idle = table_.highest_idle(now.resident - allowed.for_frames);
    if (!idle) break;
    table_.release_frames(*idle);
  }
  if (now.resident > allowed.for_holes) table_.release_holes(now.resident - allowed.for_holes);
}

}  // namespace tenure::detail
