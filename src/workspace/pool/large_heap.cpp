#include "workspace/pool/large_heap.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

#include "base/align.hpp"
#include "device/machine.hpp"
#include "workspace/common/paging_layer.hpp"
#include "workspace/common/releaser.hpp"
#include "workspace/pool/page_contents.hpp"

namespace tenure::detail {
namespace {

/// Faulting this much in takes a hundred times as long as asking the kernel about the process.
constexpr std::size_t kBytesBetweenObservations = 2 * kFrameBytes;

}  // namespace

LargeHeap::LargeHeap(std::unique_ptr<Backing> backing, const WorkspaceConfiguration& configuration,
                     Owner& owner)
    : backing_(std::move(backing)),
      memory_(backing_->traits()),
      poisoner_(*configuration.context),
      alignment_(std::max(configuration.alignment, kPageBytes)),
      ledger_(configuration.limit_bytes),
      policy_({memory_, configuration.ram_budget, configuration.keep_warm}),
      table_(owner, poisoner_, memory_) {}

Placed LargeHeap::allocate(const Request& request) {
  Guard guard = lock_and_count_contention();
  if (request.bytes > ledger_.room()) return {.is_over_limit = true};
  const std::uintptr_t address = take_parked(request);
  if (address == 0) return allocate_anew(request, guard);
  const BlockNote note{.requested = request.bytes, .cycle = cycle()};
  *addresses_.note_of(address) = note;
  ++holders_;
  enter_block(note);
  poisoner_.unpoison(pointer_to(address), request.bytes);
  return {pointer_to(address)};
}

inline std::uintptr_t LargeHeap::take_parked(const Request& request) noexcept {
  const bool may_be_planned = request.is_in_cycle && !addresses_.log().is_spoiled();
  if (!request.is_zeroed && !may_be_planned)
    return parked_.take(align_up(request.bytes, kPageBytes), request.alignment);
  parked_.forget_repeats();
  return 0;
}

inline void LargeHeap::enter_block(const BlockNote& note) noexcept {
  ledger_.charge(note.requested);
  young_.add(note);
  heap_watch_.note_large_block(note.requested);
}

[[gnu::noinline]] Placed LargeHeap::allocate_anew(const Request& request, Guard& guard) {
  free_parked();
  const BlockNote note{
      .requested = request.bytes, .cycle = cycle(), .is_zeroed = request.is_zeroed};
  std::optional<DirtyExtents> dirty;
  if (request.is_zeroed) dirty.emplace();

  const Fill fill = policy_.fill.choose(request.bytes, request.is_zeroed);
  ledger_.promise(request.bytes);  // because placing can let go of the lock
  std::uintptr_t address = 0;
  try {
    address = place(request, note, fill, dirty ? &*dirty : nullptr, guard);
  } catch (...) {
    ledger_.withdraw(request.bytes);
    throw;
  }
  ledger_.withdraw(request.bytes);
  if (address == 0) return {};
  if (is_sparse(fill)) policy_.fill.note_sparse_block(address, table_.holdings().busy);
  enter_block(note);
  guard.unlock();

  poisoner_.unpoison(pointer_to(address), request.bytes);
  if (dirty) {
    const bool is_known_dense = fill == Fill::Warm && request.bytes >= kFrameBytes;
    for (const Extent& extent : *dirty) {
      const std::uintptr_t end = std::min(extent.end(), address + request.bytes);
      if (is_known_dense) {
        std::memset(pointer_to(extent.address), 0, end - extent.address);
      } else {
        clear_written_pages(pointer_to(extent.address), end - extent.address);
      }
    }
  }
  return {pointer_to(address)};
}

inline LargeHeap::Guard LargeHeap::lock_and_count_contention() noexcept {
  Guard guard(lock_, std::try_to_lock);
  if (guard) {
    contention_ -= std::min<std::size_t>(contention_, 1);
    return guard;
  }
  guard.lock();
  // This is reached only if more than one request in 128 has to wait, for some time.
  constexpr std::size_t kWeight = 128;
  contention_ += kWeight;
  if (contention_ >= 16 * kWeight) {
    contention_ = 0;
    if (policy_.clock.is_running() && policy_.retention.budget() == SIZE_MAX) is_contended_ = true;
  }
  return guard;
}

std::uintptr_t LargeHeap::place(const Request& request, BlockNote note, Fill fill,
                                DirtyExtents* dirty, Guard& guard) {
  const std::size_t size = align_up(request.bytes, kPageBytes);
  const std::size_t alignment = std::max(request.alignment, kPageBytes);
  const auto occupy_at = [&](std::uintptr_t address) {
    const PageSupply::Order order{{address, size},        fill,  request.wants_huge_pages,
                                  request.is_last_resort, dirty, pool_has_frames()};
    if (!occupy_for_block(address, order, guard)) return false;
    if (!order.has_frames) return true;
    for (const Extent uncleared : paging_layer->attach(order.extent, dirty != nullptr)) {
      if (dirty != nullptr && uncleared.bytes != 0) dirty->add(uncleared);
    }
    return true;
  };

  std::uintptr_t address = request.is_in_cycle ? addresses_.take_planned(size, alignment, note) : 0;
  if (address != 0) {
    try {
      if (occupy_at(address)) return ++holders_, address;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): best fit may find warm pages
    }
    addresses_.cancel_planned(address);
    if (dirty != nullptr) *dirty = {};
  }

  address = addresses_.take(size, alignment, note);
  try {
    if (occupy_at(address)) return ++holders_, address;
  } catch (...) {
    addresses_.give_back(address, cycle());
    throw;
  }
  addresses_.give_back(address, cycle());
  return 0;
}

/// Also notes whether the block is worth a look when it is freed.
bool LargeHeap::occupy_for_block(std::uintptr_t block, const PageSupply::Order& order,
                                 Guard& guard) {
  const std::size_t committed_before = table_.traffic().committed;
  if (!occupy(order, guard)) return false;
  if (table_.traffic().committed != committed_before || is_sparse(order.fill)) {
    BlockNote& note = *addresses_.note_of(block);
    note.has_cold_pages = true;
    note.is_scratch = order.fill == Fill::Scratch;
  }
  return true;
}

bool LargeHeap::occupy(const PageSupply::Order& order, Guard& guard) {
  if (memory_.remap_stalls_device && supply_.needs_wait(order.extent)) wait_for_device(guard);
  // Nothing may be polling, and the policy must know how long the pages have been gone.
  if (policy_.clock.is_resting()) observe();
  const std::size_t committed_before = table_.traffic().committed;
  const bool fits_budget = supply_.occupy(order);
  const std::size_t fresh_bytes = table_.traffic().committed - committed_before;
  if (fresh_bytes != 0 && supply_.chunks().largest_chunk() > kFrameBytes) {
    most_to_pack_ = supply_.chunks().largest_chunk() / 16;
  }
  unobserved_bytes_ += fresh_bytes;
  // Such a block is about to be filled. If its pages did not count yet, the peak would look lower
  // than it is, and filling them would then look like growth in the rest of the process.
  if (order.fill == Fill::Warm && unobserved_bytes_ >= kBytesBetweenObservations) {
    observe(fresh_bytes);
  }
  return fits_budget;
}

FreeResult LargeHeap::free(void* block) noexcept {
  const std::uintptr_t address = address_of(block);
  Guard guard(lock_);
  BlockNote* const live = addresses_.note_of(address);
  if (live == nullptr || live->requested == 0) return FreeResult::NotLive;
  const BlockNote note = *live;
  if (may_park(note)) {
    const Extent pages = Extent::under(address, note.requested);
    poisoner_.poison(block, pages.bytes);
    *live = {};
    if (const Extent leaving = parked_.park(pages); leaving.bytes != 0) vacate(leaving);
  } else {
    learn_density(address, note, ends_brief_life(address));
    displace(address, note);
  }
  young_.remove(note);
  ledger_.refund(note.requested);
  return finish_free(guard);
}

/// Only a block from which there is nothing to learn, and whose pages would have been kept anyway.
inline bool LargeHeap::may_park(const BlockNote& note) const noexcept {
  return !note.has_cold_pages && !note.is_zeroed && note.log_index == BlockNote::kUnlogged &&
         memory_.is_private_ram && policy_.retention.budget() == SIZE_MAX &&
         !policy_.clock.releases_at_once() && !pool_has_frames();
}

void LargeHeap::free_parked() noexcept {
  while (parked_.bytes() != 0) vacate(parked_.take_any());
}

void LargeHeap::stop_parking() noexcept {
  free_parked();
  parked_.forget_repeats();
}

bool LargeHeap::ends_brief_life(std::uintptr_t address) noexcept {
  if (!policy_.fill.is_brief(address)) return false;
  if (!policy_.polls.is_on()) observe();  // nothing else has told the policy the time
  const bool is_brief = policy_.fill.is_brief(address);
  policy_.fill.forget_sparse_block();
  return is_brief;
}

void LargeHeap::learn_density(std::uintptr_t address, const BlockNote& note,
                              bool was_brief) noexcept {
  if (note.requested < kFrameBytes || !memory_.is_private_ram) return;
  // Pages that are on the disk would look untouched.
  if (paging_layer != nullptr &&
      (pool_has_frames() || paging_layer->may_be_frozen({address, note.requested})))
    return;
  if (!note.has_cold_pages && !note.is_zeroed) return;  // warm pages would all look touched
  const double touched = note.has_cold_pages ? touched_share(address, note) : 1;
  // Reading pages that were never touched would fault them in.
  const bool needs_reading = note.is_zeroed && touched > 1.0 / 8;
  policy_.fill.note_density(
      note.requested, note.is_zeroed,
      needs_reading ? std::min(touched, written_share(pointer_to(address), note.requested))
                    : touched,
      was_brief);
  // The process is at a peak that a poll might miss.
  if (touched * static_cast<double>(unobserved_bytes_) >= kBytesBetweenObservations) observe();
}

/// Borrowed frames look touched, so only the others count. Without any, what was known of
/// the block's class stands, which is that it is hardly touched.
double LargeHeap::touched_share(std::uintptr_t address, const BlockNote& note) noexcept {
  const Extent pages = Extent::under(address, note.requested);
  const Extent sampled = note.is_scratch ? supply_.own_frames(pages) : pages;
  return sampled.bytes != 0 ? table_.touched_share(sampled) : 0;
}

void LargeHeap::displace(std::uintptr_t address, const BlockNote& note) noexcept {
  const Extent pages = Extent::under(address, note.requested);
  poisoner_.poison(pointer_to(address), pages.bytes);
  if (pool_has_frames()) paging_layer->detach(pages);
  vacate(pages);
}

void LargeHeap::vacate(Extent pages) noexcept {
  supply_.vacate(pages);
  addresses_.give_back(pages.address, cycle());
}

void LargeHeap::follow_free(Guard& guard) noexcept {
  Holdings now = table_.holdings();
  now.busy -= parked_.bytes();
  if (now.idle() >= Releaser::least_idle_bytes && policy_.polls.is_needed(now)) Releaser::ask();
  if (!policy_.clock.releases_at_once() || !table_.can_release()) return;
  if (memory_.remap_stalls_device) wait_for_device(guard);
  supply_.shrink();
  // Giving addresses back looks at every free span, so it waits for a quarter of the blocks to go.
  if (holders_ <= holders_at_last_trim_ - holders_at_last_trim_ / 4) {
    addresses_.trim();
    holders_at_last_trim_ = holders_;
  }
}

FreeResult LargeHeap::finish_free(Guard& guard) noexcept {
  follow_free(guard);  // first, because a holder keeps this heap alive while the lock is let go
  return --holders_ == 0 && is_abandoned_ ? FreeResult::FreedLast : FreeResult::Freed;
}

BlockNote LargeHeap::note_of(const void* block) noexcept {
  const std::lock_guard guard(lock_);
  const BlockNote* const note = addresses_.note_of(address_of(block));
  return note != nullptr ? *note : BlockNote();
}

void LargeHeap::advise_huge(Extent extent) noexcept {
  const std::lock_guard guard(lock_);
  supply_.advise_huge(table_.prepared_part(extent).whole_frames());
}

void LargeHeap::leave_out_of_plans(const void* block) noexcept {
  const std::lock_guard guard(lock_);
  addresses_.leave_out_of_plans(address_of(block));
}

void LargeHeap::keep_pages_in_place(bool keeps) noexcept {
  if (keeps_pages_in_place_.load(std::memory_order_relaxed) == keeps) return;
  const std::lock_guard guard(lock_);
  keeps_pages_in_place_ = keeps;
  policy_.retention.device_slack().keep_pages_in_place(keeps);
}

void LargeHeap::add_driver_usage(DriverUsage& sum) noexcept {
  const std::lock_guard guard(lock_);
  const ChunkSupply& chunks = supply_.chunks();
  sum.resident_bytes += table_.holdings().resident;
  sum.released_bytes += table_.traffic().released;
  sum.chunks += chunks.chunks_held();
  sum.released_chunks += chunks.chunks_made() - chunks.chunks_held();
  sum.device_waits += chunks.epochs();
}

void LargeHeap::evict(void* block) noexcept {
  Guard guard(lock_);
  const BlockNote note = *addresses_.note_of(address_of(block));
  if (note.has_cold_pages) {
    poisoner_.unpoison(block, note.requested);
    learn_density(address_of(block), note);
  }
  displace(address_of(block), note);
  finish_free(guard);
}

void* LargeHeap::restore(const BlockNote& note, bool is_last_resort) {
  Guard guard(lock_);
  const Request request{
      .bytes = note.requested, .alignment = alignment_, .is_last_resort = is_last_resort};
  return pointer_to(place(request, {note.requested, note.cycle}, Fill::Warm, nullptr, guard));
}

void LargeHeap::forget(const BlockNote& note) noexcept {
  const std::lock_guard guard(lock_);
  young_.remove(note);
  ledger_.refund(note.requested);
}

std::uintptr_t LargeHeap::lend_frame(std::size_t busy_bytes, bool is_last_resort,
                                     DirtyExtents& dirty) {
  Guard guard(lock_);
  free_parked();
  const std::uintptr_t frame = addresses_.take(kFrameBytes, kFrameBytes, {});
  if (pool_has_frames()) paging_layer->give_back({frame, kFrameBytes});
  try {
    if (occupy({.extent = {frame, busy_bytes}, .is_last_resort = is_last_resort, .dirty = &dirty},
               guard)) {
      return ++holders_, frame;
    }
  } catch (...) {
    addresses_.give_back(frame, cycle());
    throw;
  }
  addresses_.give_back(frame, cycle());
  return 0;
}

bool LargeHeap::occupy_lent(Extent extent, bool is_last_resort, DirtyExtents& dirty) {
  Guard guard(lock_);
  free_parked();
  return occupy({.extent = extent, .is_last_resort = is_last_resort, .dirty = &dirty}, guard);
}

void LargeHeap::vacate_lent(Extent extent) noexcept {
  Guard guard(lock_);
  supply_.vacate(extent);
  follow_free(guard);
}

FreeResult LargeHeap::take_back_frame(std::uintptr_t frame, const PageBits& busy) noexcept {
  Guard guard(lock_);
  busy.for_each_run({}, /*of_members=*/true, [&](PageRange run) { supply_.vacate(run.in(frame)); });
  addresses_.give_back(frame, cycle());
  return finish_free(guard);
}

bool LargeHeap::settle(LedgerBatch& batch, std::size_t needed, std::size_t spare) noexcept {
  const std::lock_guard guard(lock_);
  ledger_.settle(batch);
  if (needed > ledger_.room()) return false;
  constexpr std::size_t kSparesToLimit = 64;
  const std::size_t quota = needed + (ledger_.room() - needed > kSparesToLimit * spare ? spare : 0);
  ledger_.promise(quota);
  batch.quota = static_cast<std::ptrdiff_t>(quota);
  return true;
}

void LargeHeap::ask_for_poll() noexcept {
  const std::lock_guard guard(lock_);
  if (policy_.clock.is_running() && !policy_.polls.is_on()) Releaser::ask();
}

void LargeHeap::begin_cycle(bool is_alone) noexcept {
  Guard guard(lock_);
  stop_parking();
  if (!memory_.remap_stalls_device) supply_.shrink();
  if (!addresses_.begin_cycle(is_alone, ledger_.floor())) return;
  try {
    const CycleLog log = addresses_.log();
    guard.unlock();  // other threads go on freeing while this one plans
    auto plan = std::make_unique<PlannedRange>(log);
    guard.lock();
    addresses_.adopt(std::move(plan), cycle(), ledger_.floor());
  } catch (const std::exception&) {
    return;  // no memory or addresses for a plan: best fit needs none
  }
}

void LargeHeap::end_cycle(CycleOverlap overlap) noexcept {
  const std::lock_guard guard(lock_);
  stop_parking();
  if (overlap != CycleOverlap::LongerCycle) {
    ledger_.end_cycle();
    table_.end_cycle();
    policy_.end_cycle(table_.holdings());
  }
  addresses_.end_cycle(overlap, ledger_.floor());
  cycles_.fetch_add(1, std::memory_order_relaxed);
  if (heap_watch_.end_cycle(ledger_.last_cycle_peak() - ledger_.live())) {
    heap_watch_.warm_resident_bytes = table_.holdings().resident;
    heap_watch_.warm_anonymous_bytes = process_memory().anonymous_bytes;
  }
}

std::optional<Seconds> LargeHeap::poll(const Observation& seen, bool is_wanted) noexcept {
  // Releasing this much takes a few milliseconds, after which other threads get the lock.
  constexpr std::size_t kMostBytesAtOnce = 16 * kFrameBytes;
  constexpr Seconds kBreak{200e-6};
  const std::lock_guard guard(lock_);
  stop_parking();
  policy_.observe(seen, table_.holdings());
  const std::size_t released = supply_.shrink(kMostBytesAtOnce);
  // A pager keeps its container nearly full on purpose, and hasty polls make it move more.
  const std::size_t room_bytes = pool_has_frames() ? SIZE_MAX : seen.room_bytes;
  const std::optional<Seconds> wait =
      policy_.polls.next(table_.holdings(), is_wanted || table_.can_release(), room_bytes);
  if (released != 0 && !table_.can_release()) {
    table_.tidy();
    addresses_.trim();
  }
  return wait && released >= kMostBytesAtOnce ? kBreak : wait;
}

bool LargeHeap::uses_clock() noexcept {
  const std::lock_guard guard(lock_);
  return policy_.clock.is_running();
}

void LargeHeap::trim() noexcept {
  Guard guard(lock_);
  stop_parking();
  if (memory_.remap_stalls_device && table_.holdings().idle() >= kFrameBytes)
    wait_for_device(guard);
  supply_.release_all_idle();
  addresses_.trim();
  holders_at_last_trim_ = holders_;
}

void LargeHeap::close() noexcept {
  const std::lock_guard guard(lock_);
  policy_.clock.keep_nothing();
  is_contended_ = false;
}

bool LargeHeap::abandon() noexcept {
  const std::lock_guard guard(lock_);
  is_abandoned_ = true;
  return holders_ == 0;
}

void LargeHeap::wait_for_device(Guard& guard) noexcept {
  const std::uint32_t epoch = supply_.chunks().start_epoch();
  guard.unlock();
  const bool is_finished = backing_->wait_for_device();
  guard.lock();
  if (is_finished) supply_.chunks().settle(epoch);
}

void LargeHeap::observe(std::size_t soon_touched_bytes) noexcept {
  unobserved_bytes_ = 0;
  if (!policy_.clock.is_running()) return;
  Observation seen = observe_process();
  if (seen.other_bytes) *seen.other_bytes += static_cast<std::ptrdiff_t>(soon_touched_bytes);
  policy_.observe(seen, table_.holdings());
}

WorkspaceStats LargeHeap::stats(std::size_t young_bytes) noexcept {
  const auto in_frames = [](std::size_t bytes) {
    return align_up(bytes, kFrameBytes) / kFrameBytes;
  };
  const std::lock_guard guard(lock_);
  const std::size_t live = ledger_.live();
  const std::size_t resident = table_.holdings().resident;
  return {.cycles = cycles_,
          .live_bytes = live,
          .peak_live_bytes = ledger_.peak(),
          .last_cycle_bytes = ledger_.last_cycle_peak(),
          .floor_bytes = ledger_.floor(),
          .outlived_bytes = live - std::min(live, young_bytes + young_.in(cycle())),
          .resident_bytes = resident,
          .capacity_bytes = std::max({table_.span(), table_.last_span(), resident}),
          .pages_moved = in_frames(table_.traffic().moved),
          .pages_committed = in_frames(table_.traffic().committed),
          .pages_released = in_frames(table_.traffic().released),
          .planning = addresses_.plan_stats()};
}

PageTraffic LargeHeap::traffic() noexcept {
  const std::lock_guard guard(lock_);
  return table_.traffic();
}

std::size_t LargeHeap::live_bytes() noexcept {
  const std::lock_guard guard(lock_);
  return ledger_.live();
}

std::size_t LargeHeap::cycle_peak() noexcept {
  const std::lock_guard guard(lock_);
  return ledger_.cycle_peak();
}

bool LargeHeap::has_room_under_limit(std::size_t bytes) noexcept {
  const std::lock_guard guard(lock_);
  return bytes <= ledger_.room();
}

std::size_t LargeHeap::budget_spent(bool is_last_resort) noexcept {
  const std::lock_guard guard(lock_);
  return policy_.retention.budget_spent(table_.holdings(), is_last_resort);
}

HeapWatch LargeHeap::heap_watch() noexcept {
  const std::lock_guard guard(lock_);
  return heap_watch_;
}

void LargeHeap::restart_heap_watch() noexcept {
  const std::lock_guard guard(lock_);
  heap_watch_.restart();
}

void LargeHeap::start_frames(const std::function<void(std::span<const Extent>)>& start) {
  const std::lock_guard guard(lock_);
  if (relocations_ != 0) return;
  stop_parking();
  supply_.release_all_idle();
  std::vector<Extent> blocks;
  addresses_.for_each_block([&](std::uintptr_t address, const BlockNote& note) {
    if (note.requested != 0) blocks.push_back(Extent::under(address, note.requested));
  });
  for (const Extent block : blocks) table_.commit(block.touched_frames(), PageSize::Small);
  start(blocks);
}

void LargeHeap::append_blocks(std::vector<Extent>& blocks) {
  const std::lock_guard guard(lock_);
  addresses_.for_each_block([&](std::uintptr_t address, const BlockNote& note) {
    if (note.requested != 0) blocks.push_back({address, note.requested});
  });
}

}  // namespace tenure::detail
