#include "workspace/adaptive/pool.hpp"

#include <algorithm>
#include <exception>
#include <mutex>
#include <utility>

#include "base/align.hpp"
#include "device/machine.hpp"
#include "device/page_file.hpp"
#include "workspace/placement.hpp"

namespace tenure::detail {

namespace {

/// The `position` of a block that is the pager's. Under a budget, no request has a real one.
constexpr std::uint32_t kPaged = CycleLog::kNever - 1;

}  // namespace

Pool::Handle Pool::make(std::unique_ptr<Backing> backing, const Settings& settings,
                        std::size_t lanes) {
  return {new Pool(std::move(backing), settings, lanes), [](Pool* pool) { pool->abandon(); }};
}

Pool::Pool(std::unique_ptr<Backing> backing, const Settings& settings, std::size_t lanes)
    : backing_(std::move(backing)),
      is_shared_(backing_->is_shared()),
      has_budget_(settings.configuration.ram_budget != 0),
      paged_alignment_(std::max(settings.configuration.alignment, kDiskBlockBytes)),
      poisoner_(*settings.configuration.context),
      recorder_(settings.recorder),
      stream_order_(StreamOrder::of(*settings.configuration.context)),
      ledger_(settings.configuration.limit_bytes),
      placer_(*backing_, *this, poisoner_, settings.configuration.ram_budget) {
  while (lanes_.size() < lanes) lanes_.push_back(std::make_unique<Lane>(*this));
}

void Pool::abandon() noexcept {
  for (const auto& lane : lanes_) lane->close();
  std::unique_lock guard(lock_);
  is_abandoned_ = true;
  placer_.trim();
  const bool is_empty = placer_.is_empty();
  guard.unlock();
  if (is_empty) delete this;
}

void* Pool::allocate(std::size_t bytes, std::size_t alignment, std::size_t lane) {
  if (!ledger_.promise(bytes)) return nullptr;
  try {
    void* const block = std::max(bytes, alignment) < Lane::kSmallBytes
                            ? lanes_[lane == kNoLane ? 0 : lane]->allocate(bytes, alignment)
                            : pointer_to(place_large(bytes, alignment, lane != kNoLane));
    ledger_.charge(bytes);
    poisoner_.unpoison(block, bytes);
    if (recorder_) [[unlikely]]
      record(block, bytes);
    return block;
  } catch (...) {
    ledger_.cancel(bytes);
    throw;
  }
}

bool Pool::take_back(void* block) noexcept {
  std::unique_lock guard(lock_);
  if (has_budget_) {
    const Occupancy::Note* const held = placer_.note_of(address_of(block));
    if (held != nullptr && held->position == kPaged) return false;
  }
  const auto note = placer_.give_back(address_of(block), cycle());
  if (!note) return false;
  note_free(block, note->requested);
  young_.remove(*note);
  ledger_.refund(note->requested);

  if (is_abandoned_) placer_.trim();
  const bool was_last = is_abandoned_ && placer_.is_empty();
  guard.unlock();
  if (was_last) delete this;
  return true;
}

std::size_t Pool::size_of(const void* block) noexcept {
  const std::lock_guard guard(lock_);
  const Occupancy::Note* const note = placer_.note_of(address_of(block));
  return note != nullptr && note->position != kPaged ? note->requested : 0;
}

std::uintptr_t Pool::lend_page(Lane& lane) {
  const std::uintptr_t page = place(kPageBytes, kPageBytes, 0, false);
  set_page_owner(pointer_to(page), kPageBytes, &lane);
  return page;
}

void Pool::take_back_page(std::uintptr_t page) noexcept {
  set_page_owner(pointer_to(page), kPageBytes, this);
  take_back(pointer_to(page));
}

std::optional<Occupancy::Note> Pool::hand_to_pager(void* block) noexcept {
  const std::lock_guard guard(lock_);
  Occupancy::Note* const note = placer_.note_of(address_of(block));
  if (note == nullptr || note->position == kPaged) return std::nullopt;
  note->position = kPaged;
  return {{note->requested, note->cycle, recorder_ ? recorder_->saved(block) : 0U}};
}

void Pool::page_out(void* block) noexcept {
  const std::lock_guard guard(lock_);
  placer_.note_of(address_of(block))->position = CycleLog::kNever;
  // With its padding, which a transfer exposes.
  note_free(block,
            align_up(placer_.give_back(address_of(block), cycle())->requested, kDiskBlockBytes));
}

void* Pool::page_in(const Occupancy::Note& note) {
  std::unique_lock guard(lock_);
  const std::uintptr_t address =
      placer_.take(align_up(note.requested, kDiskBlockBytes), paged_alignment_,
                   {note.requested, note.cycle}, false, floor());
  placer_.note_of(address)->position = kPaged;
  guard.unlock();
  if (recorder_) record(pointer_to(address), note.requested, note.position);
  return pointer_to(address);
}

void Pool::forget(const Occupancy::Note& note) noexcept {
  const std::lock_guard guard(lock_);
  young_.remove(note);
  ledger_.refund(note.requested);
}

std::size_t Pool::room_bytes() noexcept {
  const std::lock_guard guard(lock_);
  return placer_.room_bytes();
}

std::uintptr_t Pool::place_large(std::size_t bytes, std::size_t alignment, bool in_cycle) {
  // Blocks that come and go with paging follow no plan.
  const std::size_t granule = has_budget_ ? kDiskBlockBytes : Occupancy::kGranule;
  return place(align_up(bytes, granule), has_budget_ ? std::max(alignment, granule) : alignment,
               bytes, in_cycle && !has_budget_);
}

std::uintptr_t Pool::place(std::size_t size, std::size_t alignment, std::size_t requested,
                           bool in_cycle) {
  const std::lock_guard guard(lock_);
  const Occupancy::Note note{requested, cycle()};
  const std::uintptr_t address =
      placer_.take(size, alignment, note, in_cycle, std::max(floor(), ledger_.live() + requested));
  young_.add(note);
  heap_watch_.note_large_block(requested);
  return address;
}

std::size_t Pool::floor() const noexcept {
  return std::max({recent_live_.peak(), ledger_.cycle_peak(), ledger_.live()});
}

void Pool::record(const void* block, std::size_t bytes,
                  std::optional<Recorder::Origin> origin) noexcept {
  const std::lock_guard guard(lock_);
  const WorkspaceStats before = recorded_;
  placer_.report(recorded_);
  const auto since = [&](std::size_t WorkspaceStats::*pages) {
    return static_cast<std::uint32_t>(recorded_.*pages - before.*pages);
  };
  recorder_->made(block, bytes,
                  {.pages_committed = since(&WorkspaceStats::pages_committed),
                   .pages_moved = since(&WorkspaceStats::pages_moved)},
                  origin);
}

void Pool::begin_cycle(bool is_alone) noexcept {
  std::unique_lock guard(lock_);
  if (!placer_.begin_cycle(is_alone, floor())) return;
  try {
    const CycleLog log = placer_.log();
    guard.unlock();  // other threads go on freeing while this one plans
    auto plan = std::make_unique<PlannedRange>(log);
    guard.lock();
    placer_.adopt(std::move(plan), cycle(), floor());
  } catch (const std::exception&) {
    return;  // no memory or addresses for a plan: best fit needs none
  }
}

void Pool::end_cycle(Company company) noexcept {
  const std::lock_guard guard(lock_);
  if (company != Company::LongerCycle) recent_live_.push(ledger_.end_cycle());
  placer_.end_cycle(company, floor());
  cycles_.fetch_add(1, std::memory_order_relaxed);
  if (heap_watch_.end_cycle(recent_live_.newest() - ledger_.live())) {
    WorkspaceStats pages;
    placer_.report(pages);
    heap_watch_.warm_resident_bytes = pages.resident_bytes;
    heap_watch_.warm_anonymous_bytes = process_memory().anonymous_bytes;
  }
}

void Pool::trim() noexcept {
  for (const auto& lane : lanes_) lane->return_spare_page();
  const std::lock_guard guard(lock_);
  placer_.trim();
}

WorkspaceStats Pool::stats() {
  std::size_t young = 0;
  for (const auto& lane : lanes_) young += lane->young_bytes();

  const std::lock_guard guard(lock_);
  young += young_.in(cycle());
  const std::size_t live = ledger_.live();
  WorkspaceStats stats{.cycles = cycles_,
                       .live_bytes = live,
                       .peak_live_bytes = std::max(ledger_.peak(), live),
                       .last_cycle_bytes = recent_live_.newest(),
                       .floor_bytes = floor(),
                       .outlived_bytes = live - std::min(live, young)};
  placer_.report(stats);
  return stats;
}

HeapWatch Pool::heap_watch() {
  const std::lock_guard guard(lock_);
  return heap_watch_;
}

std::vector<std::size_t> Pool::block_sizes() {
  std::vector<std::size_t> sizes;
  for (const auto& lane : lanes_) lane->append_block_sizes(sizes);
  const std::lock_guard guard(lock_);
  placer_.for_each_block([&](const Occupancy::Note& note) {
    if (note.requested != 0) sizes.push_back(note.requested);
  });
  return sizes;
}

}  // namespace tenure::detail
