#include "workspace/pool/small_heap.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/align.hpp"
#include "device/address_map.hpp"

namespace tenure::detail {
namespace {

constinit PointerMap<SmallHeap::BorrowedFrame> borrowed_frames;

constexpr auto kRelaxed = std::memory_order_relaxed;

void note_dirty(SmallHeap::BorrowedFrame& frame, PageRange pages, const DirtyExtents& dirty) {
  frame.busy.set(pages);
  frame.dirty.clear(pages);
  for (const Extent& extent : dirty)
    frame.dirty.set(PageRange::under(extent.address, extent.bytes));
}

}  // namespace

SmallHeap::SmallHeap(LargeHeap& large_heap, bool keeps_nothing) noexcept
    : large_heap_(large_heap),
      step_bytes_(std::max(kSmallBytes, large_heap.memory().release_bytes)),
      is_closed_(keeps_nothing) {}

SmallHeap* SmallHeap::owner_of(const void* address) noexcept {
  const BorrowedFrame* const frame = borrowed_frames.at(address_of(address));
  return frame != nullptr ? frame->heap : nullptr;
}

Placed SmallHeap::allocate(const Request& request, Guard guard) {
  const std::size_t size = align_up(request.bytes, RangeAllocator::kGranule);
  BlockNote note{request.bytes};
  std::uintptr_t address = 0;
  for (;;) {
    if (!batch_.has_room(request.bytes) &&
        !large_heap_.settle(batch_, request.bytes, batch_bytes())) {
      return {.is_over_limit = true};
    }
    note.cycle = large_heap_.cycle();
    address = parked_.take(size, request.alignment);
    if (address != 0) {
      *ranges_.note_of(address) = note;
      break;
    }
    address = ranges_.take(size, request.alignment, note);
    if (address != 0) break;
    if (!borrow_frame(request.is_last_resort, guard)) return {};
  }

  BorrowedFrame& frame = *borrowed_frames.at(address);
  const PageRange pages = PageRange::under(address, size);
  if (!frame.busy.has_all(pages) && !make_busy(frame, address, size, request.is_last_resort)) {
    return {};
  }
  batch_.charge(request.bytes);
  young_.add(note);
  taken_bytes_ += size;
  unswept_bytes_ -= std::min(unswept_bytes_, size);
  is_unsettled_.store(true, kRelaxed);
  was_used_.store(true, kRelaxed);
  large_heap_.poisoner().unpoison(pointer_to(address), request.bytes);
  if (!request.is_zeroed) return {pointer_to(address)};

  const PageBits dirty = frame.dirty;
  guard.unlock();
  const std::uintptr_t base = align_down(address, kFrameBytes);
  dirty.for_each_run(pages, /*of_members=*/true, [&](PageRange run) {
    const std::uintptr_t first = std::max(base + run.first * kPageBytes, address);
    const std::uintptr_t end = std::min(base + run.end * kPageBytes, address + request.bytes);
    std::memset(pointer_to(first), 0, end - first);
  });
  return {pointer_to(address)};
}

/// Lets go of the lock meanwhile, because on a GPU the large heap may wait for the device.
bool SmallHeap::borrow_frame(bool is_last_resort, Guard& guard) {
  const Unlocked unlocked(guard);
  auto frame = std::make_unique<BorrowedFrame>(BorrowedFrame{this});
  DirtyExtents dirty;
  const std::uintptr_t address = large_heap_.lend_frame(step_bytes_, is_last_resort, dirty);
  if (address == 0) return false;
  note_dirty(*frame, PageRange::under(address, step_bytes_), dirty);
  try {
    borrowed_frames.set({address, kFrameBytes}, frame.get());
  } catch (...) {
    large_heap_.take_back_frame(address, frame->busy);
    throw;
  }
  [[maybe_unused]] const BorrowedFrame* const owned_by_the_map = frame.release();
  try {
    const std::lock_guard again(lock_);
    ranges_.add_range(address, kFrameBytes);
  } catch (...) {
    return_frame(address);
    throw;
  }
  return true;
}

/// If that fails or throws, it gives the block's addresses back.
bool SmallHeap::make_busy(BorrowedFrame& frame, std::uintptr_t address, std::size_t size,
                          bool is_last_resort) try {
  const std::uintptr_t base = align_down(address, kFrameBytes);
  const std::size_t step = is_last_resort ? kPageBytes : step_bytes_;
  const std::uintptr_t first = align_down(address, step);
  const PageRange wanted = PageRange::under(first, align_up(address + size, step) - first);
  bool fits = true;
  frame.busy.for_each_run(wanted, /*of_members=*/false, [&](PageRange run) {
    DirtyExtents dirty;
    fits = fits && large_heap_.occupy_lent(run.in(base), is_last_resort, dirty);
    if (fits) note_dirty(frame, run, dirty);
  });
  if (!fits) ranges_.give_back(address);
  return fits;
} catch (...) {
  ranges_.give_back(address);
  throw;
}

FreeResult SmallHeap::free(void* block) noexcept {
  const std::uintptr_t address = address_of(block);
  Guard guard(lock_);
  BlockNote* const live = ranges_.note_of(address);
  if (live == nullptr || live->requested == 0) return FreeResult::NotLive;
  const BlockNote note = std::exchange(*live, {});
  const Extent freed{address, align_up(note.requested, RangeAllocator::kGranule)};
  large_heap_.poisoner().poison(block, freed.bytes);
  young_.remove(note);
  batch_.refund(note.requested);
  is_unsettled_.store(true, kRelaxed);
  if (batch_.change < -static_cast<std::ptrdiff_t>(batch_bytes())) {
    large_heap_.settle(batch_, 0, batch_bytes());
  }

  // On a GPU or in a file, a parked block would keep a whole frame.
  const bool may_park = !is_closed_ && step_bytes_ != kFrameBytes;
  const std::uintptr_t leaving = may_park ? parked_.park(freed).address : address;
  const std::uintptr_t surplus = leaving != 0 ? give_back(leaving) : 0;
  note_free(address, freed.bytes);
  guard.unlock();
  return surplus != 0 ? return_frame(surplus) : FreeResult::Freed;
}

std::uintptr_t SmallHeap::give_back(std::uintptr_t address) noexcept {
  if (!ranges_.give_back(address)->emptied_range) return 0;
  const std::uintptr_t frame = align_down(address, kFrameBytes);
  if (is_closed_) return ranges_.remove_range_if_free(frame, kFrameBytes) ? frame : 0;
  return frame != spare_frame_ ? exchange_spare(frame) : 0;
}

void SmallHeap::note_free(std::uintptr_t address, std::size_t bytes) noexcept {
  borrowed_frames.at(address)->dirty.set(PageRange::under(address, bytes));
  taken_bytes_ -= bytes;
  unswept_bytes_ += bytes;
  if (unswept_bytes_ <= kSmallBytes) return;
  if (unswept_bytes_ > kFrameBytes / 4 && !awaits_sweep_.load(kRelaxed)) {
    awaits_sweep_ = true;
    large_heap_.ask_for_poll();
  }
  // In proportion to the heap, so that the work of a sweep is spread over many frees.
  const std::size_t least = is_closed_ ? 0 : std::max(kFrameBytes / 2, batch_bytes());
  if (unswept_bytes_ > std::max(least, (taken_bytes_ + swept_spans_ * kPageBytes) / 16)) sweep();
}

/// It skips empty frames, which are either the spare or about to be returned.
void SmallHeap::sweep() noexcept {
  unswept_bytes_ = swept_spans_ = 0;
  if (step_bytes_ == kFrameBytes) return;  // only whole frames can be released
  ranges_.for_each_large_free_span([&](std::uintptr_t address, std::size_t size) {
    ++swept_spans_;
    const std::uintptr_t first = align_up(address, kPageBytes);
    const std::uintptr_t end = align_down(address + size, kPageBytes);
    if (first >= end || size == kFrameBytes) return;
    BorrowedFrame& frame = *borrowed_frames.at(address);
    const std::uintptr_t base = align_down(address, kFrameBytes);
    frame.busy.for_each_run(PageRange::under(first, end - first), /*of_members=*/true,
                            [&](PageRange run) {
                              large_heap_.vacate_lent(run.in(base));
                              frame.busy.clear(run);
                            });
  });
}

FreeResult SmallHeap::return_frame(std::uintptr_t address) noexcept {
  const std::unique_ptr<BorrowedFrame> frame(borrowed_frames.take(address));
  return large_heap_.take_back_frame(address, frame->busy);
}

/// Returns the previous spare if it is still empty, and otherwise 0.
std::uintptr_t SmallHeap::exchange_spare(std::uintptr_t frame) noexcept {
  const std::uintptr_t previous = std::exchange(spare_frame_, frame);
  return previous != 0 && ranges_.remove_range_if_free(previous, kFrameBytes) ? previous : 0;
}

std::size_t SmallHeap::size_of(const void* block) noexcept {
  const std::lock_guard guard(lock_);
  const BlockNote* const note = ranges_.note_of(address_of(block));
  return note != nullptr ? note->requested : 0;
}

bool SmallHeap::resize(void* block, std::size_t bytes) {
  const std::uintptr_t address = address_of(block);
  const std::lock_guard guard(lock_);
  const std::size_t size = ranges_.size_at(address);
  const std::size_t added = bytes - std::min(bytes, ranges_.note_of(address)->requested);
  if (bytes > size || (!batch_.has_room(added) && !large_heap_.settle(batch_, added, 0))) {
    return false;
  }
  const std::size_t kept = align_up(bytes, RangeAllocator::kGranule);
  ranges_.resize(address, kept);

  BlockNote& note = *ranges_.note_of(address);
  young_.remove(note);
  batch_.refund(note.requested);
  note = {bytes, large_heap_.cycle()};
  batch_.charge(bytes);
  young_.add(note);
  is_unsettled_.store(true, kRelaxed);
  large_heap_.poisoner().poison(block, size);
  large_heap_.poisoner().unpoison(block, bytes);
  if (kept != size) note_free(address + kept, size - kept);
  return true;
}

[[gnu::noinline]] void SmallHeap::settle_now() noexcept {
  const std::lock_guard guard(lock_);
  large_heap_.settle(batch_, 0, batch_bytes());
  is_unsettled_.store(false, kRelaxed);
}

/// How far this heap's live bytes may stray from what the ledger knows.
std::size_t SmallHeap::batch_bytes() const noexcept {
  return large_heap_.is_contended() ? 2 * kFrameBytes : kSmallBytes;
}

void SmallHeap::trim_if_unused() noexcept {
  if (!was_used_.exchange(false) && awaits_sweep_) trim();
}

void SmallHeap::trim() noexcept {
  Guard guard(lock_);
  awaits_sweep_ = false;
  spare_frame_ = 0;
  while (const std::uintptr_t address = parked_.take_any().address) ranges_.give_back(address);
  while (const std::uintptr_t frame = ranges_.remove_any_free_range(kFrameBytes)) {
    const Unlocked unlocked(guard);
    return_frame(frame);
  }
  sweep();
  ranges_.compact();
}

void SmallHeap::close() noexcept {
  const std::lock_guard guard(lock_);
  is_closed_ = true;
}

std::size_t SmallHeap::young_bytes() noexcept {
  const std::lock_guard guard(lock_);
  return young_.in(large_heap_.cycle());
}

void SmallHeap::append_blocks(std::vector<Extent>& blocks) {
  const std::lock_guard guard(lock_);
  ranges_.for_each_block([&](std::uintptr_t address, auto, const BlockNote& note) {
    if (note.requested != 0) blocks.push_back({address, note.requested});
  });
}

}  // namespace tenure::detail
