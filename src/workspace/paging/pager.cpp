#include "workspace/paging/pager.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>

#include <cassert>
#include <cerrno>
#include <exception>
#include <string>
#include <utility>

#include "base/align.hpp"
#include "base/hard_limit.hpp"
#include "base/system_error.hpp"
#include "workspace/common/releaser.hpp"

namespace tenure::detail {
namespace {

using Direction = DiskFile::Direction;

static_assert(kPageBytes % kDiskBlockBytes == 0, "a large block's pages are fit for direct I/O");

std::size_t size_of_block(const PagerEntry& entry) noexcept { return entry.saved.note.requested; }

std::size_t padded_size(const PagerEntry& entry) noexcept {
  return align_up(size_of_block(entry), kPageBytes);
}

/// Moves the entry to a shelf, or with null off its own.
void shelve(PagerEntry& entry, Shelf* shelf) noexcept {
  if (entry.shelf != nullptr) {
    entry.shelf_node = entry.shelf->entries.extract(entry.place);
    entry.shelf->bytes -= size_of_block(entry);
  }
  entry.shelf = shelf;
  if (shelf == nullptr) return;
  entry.shelf_node.key() = entry.ticket.due;
  entry.place = shelf->entries.insert(std::move(entry.shelf_node));
  shelf->bytes += size_of_block(entry);
}

PagerEntry* first_needed(const Shelf& shelf) noexcept {
  return shelf.entries.empty() ? nullptr : shelf.entries.begin()->second;
}

PagerEntry* last_needed(const Shelf& shelf) noexcept {
  return shelf.entries.empty() ? nullptr : shelf.entries.rbegin()->second;
}

}  // namespace

Pager::Pager(BlockSource& below, Pool& pool, const Settings& settings)
    : SourceWrapper(below),
      pool_(pool),
      settings_(settings),
      headroom_(settings_.configuration.ram_budget / 4),
      file_(std::in_place, settings_.configuration.directory) {}

Pager::Guard Pager::lock() noexcept {
  Guard guard(lock_);
  if (!process_.is_inherited()) return guard;
  // The parent goes on rewriting the file, and may have been half way through a read.
  process_ = {};
  disk_.forget_parent();
  file_.reset();
  for (Shelf* const shelf : {&in_ram_, &in_both_, &on_disk_}) {
    while (PagerEntry* const entry = first_needed(*shelf)) {
      entry->transfer.is_pending = false;
      leave_disk(*entry);
      evict_memory(*entry);
    }
  }
  return guard;
}

void* Pager::allocate(const Request& request) {
  Request unplanned = request;
  unplanned.is_in_cycle = false;  // blocks that come and go with paging follow no plan
  void* block = inner.allocate(unplanned);
  if (block != nullptr && request.is_small()) return block;
  if (block == nullptr && request.before_paging != nullptr) (*request.before_paging)();

  Guard guard = lock();
  if (block == nullptr) {
    with_room_for(request.bytes, guard, [&](bool is_last_resort) {
      unplanned.is_last_resort = is_last_resort;
      const Unlocked unlocked(guard);  // the block may have to be zeroed
      block = inner.allocate(unplanned);
      return block != nullptr;
    });
  }
  timetable_.note_live(live_bytes());
  return block;
}

void* Pager::resize(void* block, std::size_t bytes, Resizing resizing) {
  void* resized = inner.resize(block, bytes, resizing);
  if (resized != nullptr || SmallHeap::owner_of(block) != nullptr) return resized;

  // If the block has to move, the parts of frames at its two ends are copied.
  const std::size_t old_bytes = inner.size_of(block);
  Guard guard = lock();
  with_room_for(bytes - old_bytes + std::min(old_bytes, 2 * kFrameBytes), guard,
                [&](bool /*is_last_resort*/) {
                  const Unlocked unlocked(guard);
                  resized = inner.resize(block, bytes, resizing);
                  return resized != nullptr;
                });
  timetable_.note_live(live_bytes());
  return resized;
}

FreeResult Pager::free(void* block) noexcept {
  if (SmallHeap::owner_of(block) == nullptr) {
    const Guard guard = lock();
    if (taken_over_.contains(block)) return FreeResult::NotLive;
  }
  return inner.free(block);
}

std::size_t Pager::size_of(const void* block) noexcept {
  const Guard guard = lock();
  return taken_over_.contains(block) ? 0 : inner.size_of(block);
}

void Pager::begin_cycle() noexcept {
  Guard guard = lock();
  timetable_.restart();
  was_surprised_ = false;
  for (Shelf* const shelf : {&in_ram_, &in_both_, &on_disk_}) {
    for (PagerEntry* entry = first_needed(*shelf);
         entry != nullptr && !Timetable::is_postponed(entry->ticket.due);
         entry = first_needed(*shelf)) {
      entry->ticket.due = Timetable::postponed(entry->ticket);
      shelve(*entry, shelf);
    }
  }
  if (++cycles_since_write_ >= kRememberedCycles) discard_stale_space(guard);
}

void Pager::trim() noexcept {
  Guard guard = lock();
  discard_stale_space(guard);
}

void Pager::close() noexcept {
  Guard guard = lock();
  is_closed_ = true;
  discard_stale_space(guard);
}

void Pager::abandon() noexcept {
  disk_.stop_threads();
  file_.reset();
}

void Pager::discard_stale_space(Guard& guard) noexcept try {
  if (file_space_.stale_bytes() == 0 || !file_) return;
  const std::vector<Extent> extents = file_space_.reserve_free_extents();
  {
    const Unlocked unlocked(guard);
    for (const Extent& extent : extents) file_->discard(extent.address, extent.bytes);
  }
  for (const Extent& extent : extents) file_space_.end_reservation(extent);
  if (file_space_.taken_bytes() == 0) has_disk_failed_ = false;
} catch (const std::bad_alloc&) {
  return;  // the next call tries again
}

PagingStats Pager::stats() noexcept {
  const Guard guard = lock();
  PagingStats stats{.on_disk_bytes = on_disk_.bytes};
  stats.written_bytes = disk_.written_bytes();
  stats.read_bytes = disk_.read_bytes();
  stats.waited_seconds = disk_.waited_seconds();
  return stats;
}

std::unique_ptr<PagerEntry> Pager::take_over(void* block) {
  auto entry = std::make_unique<PagerEntry>();
  Shelf::Entries maker{{0, entry.get()}};
  entry->shelf_node = maker.extract(maker.begin());
  const Guard guard = lock();
  if (inner.size_of(block) == 0 || !taken_over_.insert(block).second) return nullptr;
  entry->saved = inner.save(block);
  entry->data = static_cast<std::byte*>(block);
  return entry;
}

void Pager::stash(PagerEntry& entry) noexcept {
  const Guard guard = lock();
  if (entry.users == 0) return;
  if (--entry.users != 0) return;
  entry.ticket = timetable_.note_stash(size_of_block(entry), entry.was_fetched, live_bytes());
  shelve(entry, &in_ram_);
  pool_.large_heap().poisoner().poison(entry.data, size_of_block(entry));
  try {
    if (entry.ticket.will_be_paged_out) start_write(entry);
  } catch (const std::exception&) {
    return;  // the request that needs the room tries again, and reports it
  }
  work_ahead();
}

void* Pager::fetch(PagerEntry& entry) {
  Guard guard = lock();
  for (bool has_retried = false; entry.users == 0;) {
    if (entry.shelf == nullptr) {
      throw ScopeError(settings_.describe(
          "a block that was stashed before a fork can only be freed in the child; fetch it before "
          "forking"));
    }
    if (entry.shelf == &on_disk_) {
      with_room_for(size_of_block(entry), guard, [&](bool is_last_resort) {
        return entry.shelf != &on_disk_ || start_read(entry, is_last_resort);
      });
      continue;
    }
    const bool is_arriving =
        entry.shelf == &in_both_ && entry.transfer.direction == Direction::Read;
    if (is_arriving ? !is_complete(entry.transfer, has_retried, guard)
                    : !is_cancelled(entry.transfer, guard)) {
      continue;
    }
    leave_disk(entry);  // its owner may change it now
    const Poisoner& poisoner = pool_.large_heap().poisoner();
    poisoner.poison(entry.data, padded_size(entry));
    poisoner.unpoison(entry.data, size_of_block(entry));
    entry.was_fetched = true;
    timetable_.note_fetch(entry.ticket, live_bytes());
    work_ahead();
    break;
  }
  ++entry.users;
  return entry.data;
}

void Pager::free(PagerEntry& entry) noexcept {
  Guard guard = lock();
  while (!is_cancelled(entry.transfer, guard)) {
  }
  leave_disk(entry);
  evict_memory(entry);
  inner.forget(entry.saved);
  if (in_ram_.bytes + in_both_.bytes + on_disk_.bytes == 0) was_surprised_ = false;
  // One that goes unfetched is part of a graph being dropped, whose others are not worth reading.
  if (entry.was_fetched) work_ahead();
  // A full disk may be wanted for a checkpoint. Waiting for a share keeps the work linear.
  if ((has_disk_failed_ || is_closed_) &&
      file_space_.stale_bytes() > file_space_.taken_bytes() / 4) {
    discard_stale_space(guard);
  }
  guard.unlock();
  Releaser::wake_if_asked();
}

template <class Attempt>
void Pager::with_room_for(std::size_t bytes, Guard& guard, Attempt attempt) {
  bool has_retried = false;
  while (!attempt(/*is_last_resort=*/false)) {
    if (page_out_last_needed(has_retried, guard)) continue;
    pool_.trim_small_heaps();
    if (attempt(/*is_last_resort=*/true)) return;
    if (in_ram_.entries.empty() && in_both_.entries.empty()) throw_over_budget(bytes);
  }
}

/// Takes one step towards that. Returns false if no stashed block is in RAM.
bool Pager::page_out_last_needed(bool& has_retried, Guard& guard) {
  PagerEntry* entry = last_needed(in_both_);
  PagerEntry* const unwritten = last_needed(in_ram_);
  if (unwritten != nullptr && (entry == nullptr || unwritten->ticket.due > entry->ticket.due)) {
    entry = unwritten;
    was_surprised_ = true;
    start_write(*entry);
  }
  if (entry == nullptr) return false;

  if (entry->transfer.direction == Direction::Write
          ? is_complete(entry->transfer, has_retried, guard)
          : is_cancelled(entry->transfer, guard)) {
    evict_memory(*entry);
    shelve(*entry, &on_disk_);
    timetable_.note_page_out(entry->ticket);
    has_retried = false;
  }
  return true;
}

/// If not, it waits a while, after which the transfer may be gone. One that failed is tried again,
/// because the cause may have gone since, and the second failure throws.
bool Pager::is_complete(Transfer& transfer, bool& has_retried, Guard& guard) {
  if (!transfer.is_pending) {
    if (transfer.error == 0) return true;
    if (transfer.error != ECANCELED && std::exchange(has_retried, true)) {
      has_disk_failed_ = true;
      file_->fail(transfer.direction, transfer.memory.size(), transfer.error);
    }
    start(transfer);
  }
  disk_.hurry(transfer);
  wait_for(transfer, guard);
  return false;
}

/// If not, it waits a while, after which the transfer may be gone.
bool Pager::is_cancelled(Transfer& transfer, Guard& guard) noexcept {
  if (disk_.cancel(transfer)) return true;
  wait_for(transfer, guard);
  return false;
}

void Pager::wait_for(const Transfer& transfer, Guard& guard) noexcept {
  const std::uint32_t completions = disk_.completions();
  if (!transfer.is_pending) return;
  const Unlocked unlocked(guard);
  disk_.wait_for_completion(completions);
}

void Pager::throw_over_budget(std::size_t bytes) const {
  // With a little to spare, because small blocks do not fill their pages.
  const std::size_t in_use = pool_.large_heap().budget_spent(/*is_last_resort=*/true);
  const std::size_t needed = in_use + bytes;
  const auto in_mib = [](std::size_t size) { return ((size + size / 64) >> 20) + 1; };
  std::size_t in_small_blocks = 0;
  for (const auto [address, size] : pool_.blocks()) {
    if (size < kSmallBytes) in_small_blocks += size;
  }
  const std::string small =
      in_small_blocks > in_use / 2
          ? fmt::format(", and {} of that is in blocks under 64 KiB, which are never paged",
                        format_bytes(in_small_blocks))
          : "";
  // Later requests may need more, but the advice never passes what the run has needed so far.
  const std::size_t ample = std::min(2 * needed, needed + on_disk_.bytes);
  const std::string more =
      in_mib(ample) > in_mib(needed)
          ? fmt::format(", or to {}MiB to leave room for later ones", in_mib(ample))
          : ", and further if more is to come";
  throw HardLimit(settings_.describe(fmt::format(
      "cannot fit {} more in a `ram_budget` of {}, because only idle blocks can be paged and {} is "
      "in use{}; raise it to {}MiB for this request{}, or use a smaller batch, or with "
      "torch.compile compile per block",
      format_bytes(bytes), format_bytes(settings_.configuration.ram_budget), format_bytes(in_use),
      small, in_mib(needed), more)));
}

void Pager::work_ahead() noexcept try {
  if (was_surprised_ && !timetable_.is_unwinding()) {
    while (!in_ram_.entries.empty() && room_bytes() + in_both_.bytes < headroom_) {
      start_write(*last_needed(in_ram_));
    }
  }
  while (PagerEntry* const entry = first_needed(on_disk_)) {
    if (!has_room_to_read(*entry) || !start_read(*entry, /*is_last_resort=*/false)) break;
  }
} catch (const std::exception&) {
  return;  // the call that needs the transfer tries again, and reports it
}

std::size_t Pager::room_bytes() const noexcept {
  const std::size_t budget = settings_.configuration.ram_budget;
  return budget - std::min(budget, pool_.large_heap().budget_spent(/*is_last_resort=*/false));
}

/// Whether the block could stay in RAM from now until it is needed.
bool Pager::has_room_to_read(const PagerEntry& entry) const noexcept {
  const std::size_t room = room_bytes();
  if (!timetable_.is_on_time()) {
    return timetable_.is_unwinding() && room >= padded_size(entry) + headroom_;
  }
  const std::size_t taken = padded_size(entry) + headroom_ / 8;  // for partly used frames
  return room >= taken && timetable_.stays_under(live_bytes() + room - taken, entry.ticket.due);
}

void Pager::start(Transfer& transfer) {
  if (!file_) file_.emplace(settings_.configuration.directory);
  if (const int error = disk_.start_threads()) {
    throw SystemError(error, "cannot start the thread that pages to disk", "check `ulimit -u`");
  }
  transfer.file = file_->disk_file();
  disk_.add(transfer);
}

void Pager::start_write(PagerEntry& entry) {
  Transfer& transfer = entry.transfer;
  assert(!transfer.is_pending && entry.data != nullptr);
  if (transfer.offset == 0) transfer.offset = file_space_.take(padded_size(entry));
  if (transfer.offset == 0) {
    throw HardLimit(settings_.describe("cannot page more than 8 TiB; free some blocks"));
  }
  cycles_since_write_ = 0;
  transfer.direction = Direction::Write;
  transfer.memory = {entry.data, padded_size(entry)};
  pool_.large_heap().poisoner().unpoison(transfer.memory.data(), transfer.memory.size());
  start(transfer);
  shelve(entry, &in_both_);
}

/// Returns false if there is no room.
bool Pager::start_read(PagerEntry& entry, bool is_last_resort) {
  Transfer& transfer = entry.transfer;
  assert(!transfer.is_pending && entry.data == nullptr);
  entry.data = static_cast<std::byte*>(inner.restore(entry.saved, is_last_resort));
  if (entry.data == nullptr) return false;
  entry.address_node.value() = entry.data;
  taken_over_.insert(std::move(entry.address_node));
  transfer.direction = Direction::Read;
  transfer.memory = {entry.data, padded_size(entry)};
  pool_.large_heap().poisoner().unpoison(transfer.memory.data(), transfer.memory.size());
  try {
    start(transfer);
  } catch (...) {
    evict_memory(entry);
    throw;
  }
  shelve(entry, &in_both_);
  return true;
}

void Pager::evict_memory(PagerEntry& entry) noexcept {
  if (entry.data == nullptr) return;
  entry.address_node = taken_over_.extract(entry.data);
  inner.evict(std::exchange(entry.data, nullptr));
}

/// Takes the entry off its shelf, and gives up its place in the file.
void Pager::leave_disk(PagerEntry& entry) noexcept {
  assert(!entry.transfer.is_pending);
  if (entry.transfer.offset != 0) file_space_.give_back(std::exchange(entry.transfer.offset, 0));
  shelve(entry, nullptr);
}

}  // namespace tenure::detail
