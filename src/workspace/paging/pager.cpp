#include "workspace/paging/pager.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>

#include <exception>
#include <string>
#include <utility>

#include "base/align.hpp"

namespace tenure::detail {
namespace {

using Direction = PageFile::Direction;

std::size_t padded_size(const PagerEntry& entry) noexcept {
  return align_up(entry.note.requested, kDiskBlockBytes);
}

/// Moves the entry to a shelf, or with null off its own.
void shelve(PagerEntry& entry, Shelf* shelf) noexcept {
  if (entry.shelf != nullptr) {
    entry.spare_node = entry.shelf->entries.extract(entry.place);
    entry.shelf->bytes -= entry.note.requested;
  }
  entry.shelf = shelf;
  if (shelf == nullptr) return;
  entry.spare_node.key() = entry.ticket.due;
  entry.place = shelf->entries.insert(std::move(entry.spare_node));
  shelf->bytes += entry.note.requested;
}

PagerEntry* first_needed(const Shelf& shelf) noexcept {
  return shelf.entries.empty() ? nullptr : shelf.entries.begin()->second;
}

PagerEntry* last_needed(const Shelf& shelf) noexcept {
  return shelf.entries.empty() ? nullptr : shelf.entries.rbegin()->second;
}

}  // namespace

Pager::Pager(Settings settings, std::shared_ptr<Pool> pool)
    : settings_(std::move(settings)),
      pool_(std::move(pool)),
      headroom_(settings_.configuration.ram_budget / 4),
      disk_(settings_.configuration.directory) {
  file_space_.add_range(kDiskBlockBytes, kMaxBytes / 16);
}

std::unique_lock<ForkSafeLock> Pager::lock() noexcept {
  std::unique_lock guard(lock_);
  if (!process_.is_inherited()) return guard;
  // The parent goes on rewriting the file, and may have been half way through a read.
  process_ = {};
  disk_.forget_parent();
  for (Shelf* const shelf : {&in_ram_, &in_both_, &on_disk_}) {
    while (PagerEntry* const entry = first_needed(*shelf)) {
      entry->transfer.is_pending = false;
      leave_disk(*entry);
      if (entry->data != nullptr) pool_->page_out(std::exchange(entry->data, nullptr));
    }
  }
  return guard;
}

void* Pager::allocate(std::size_t bytes, std::size_t alignment, std::size_t lane) {
  const auto guard = lock();
  void* const block = with_room_for(bytes, [&] { return pool_->allocate(bytes, alignment, lane); });
  timetable_.note_live(pool_->ledger().live());
  return block;
}

void Pager::begin_cycle() noexcept {
  const auto guard = lock();
  timetable_.restart();
  was_surprised_ = false;
  if (++cycles_since_write_ == kRememberedCycles) clear_file_if_unused();
  for (Shelf* const shelf : {&in_ram_, &in_both_, &on_disk_}) {
    for (PagerEntry* entry = first_needed(*shelf);
         entry != nullptr && !Timetable::is_postponed(entry->ticket.due);
         entry = first_needed(*shelf)) {
      entry->ticket.due = Timetable::postponed(entry->ticket);
      shelve(*entry, shelf);
    }
  }
}

void Pager::trim() noexcept {
  const auto guard = lock();
  clear_file_if_unused();
}

void Pager::clear_file_if_unused() noexcept {
  if (in_both_.entries.empty() && on_disk_.entries.empty()) disk_.clear_file();
}

PagingStats Pager::stats() noexcept {
  const auto guard = lock();
  PagingStats stats{.on_disk_bytes = on_disk_.bytes};
  disk_.report(stats);
  return stats;
}

std::unique_ptr<PagerEntry> Pager::take_over(void* block) {
  auto entry = std::make_unique<PagerEntry>();
  Shelf::Entries maker{{0, entry.get()}};
  entry->spare_node = maker.extract(maker.begin());
  const auto note = pool_->hand_to_pager(block);
  if (!note) return nullptr;
  entry->note = *note;
  entry->data = static_cast<std::byte*>(block);
  return entry;
}

void Pager::stash(PagerEntry& entry) noexcept {
  const auto guard = lock();
  if (entry.users == 0) return;
  if (--entry.users != 0) return;
  entry.ticket =
      timetable_.note_stash(entry.note.requested, entry.was_fetched, pool_->ledger().live());
  shelve(entry, &in_ram_);
  pool_->poisoner().poison(entry.data, entry.note.requested);
  try {
    if (entry.ticket.will_be_paged_out) start_write(entry);
  } catch (const std::exception&) {
    return;  // the request that needs the room tries again, and reports it
  }
  work_ahead();
}

void* Pager::fetch(PagerEntry& entry) {
  const auto guard = lock();
  if (entry.users == 0) {
    if (entry.shelf == nullptr) {
      throw ScopeError(settings_.describe(
          "a block that was stashed before a fork can only be freed in the child; fetch it before "
          "forking"));
    }
    if (entry.shelf == &on_disk_) {
      start_read(entry,
                 with_room_for(entry.note.requested, [&] { return pool_->page_in(entry.note); }));
    }
    if (entry.shelf == &in_both_ && entry.transfer.direction == Direction::Read) {
      disk_.complete(entry.transfer);
    }
    leave_disk(entry);  // its owner may change it now
    pool_->poisoner().poison(entry.data, padded_size(entry));
    pool_->poisoner().unpoison(entry.data, entry.note.requested);
    entry.was_fetched = true;
    timetable_.note_fetch(entry.ticket, pool_->ledger().live());
    work_ahead();
  }
  ++entry.users;
  return entry.data;
}

void Pager::free(PagerEntry& entry) noexcept {
  const auto guard = lock();
  leave_disk(entry);
  if (entry.data != nullptr) pool_->page_out(entry.data);
  pool_->forget(entry.note);
  if (in_ram_.bytes + in_both_.bytes + on_disk_.bytes == 0) was_surprised_ = false;
  if (disk_.has_failed()) clear_file_if_unused();  // a full disk may be wanted for a checkpoint
  // One that goes unfetched is part of a graph being dropped, whose others are not worth reading.
  if (entry.was_fetched) work_ahead();
}

template <class Request>
void* Pager::with_room_for(std::size_t bytes, Request request) {
  for (bool has_trimmed = false;;) {
    try {
      return request();
    } catch (const OverBudget& refusal) {
      if (page_out_last_needed()) continue;
      if (std::exchange(has_trimmed, true)) throw_over_budget(bytes, refusal.needed_bytes);
      pool_->trim();  // for the lanes' spare pages
    }
  }
}

bool Pager::page_out_last_needed() {
  PagerEntry* entry = last_needed(in_both_);
  PagerEntry* const unwritten = last_needed(in_ram_);
  if (unwritten != nullptr && (entry == nullptr || unwritten->ticket.due > entry->ticket.due)) {
    entry = unwritten;
    was_surprised_ = true;
    start_write(*entry);
  }
  if (entry == nullptr) return false;

  if (entry->transfer.direction == Direction::Write) {
    disk_.complete(entry->transfer);
  } else {
    disk_.cancel(entry->transfer);
  }
  pool_->page_out(std::exchange(entry->data, nullptr));
  shelve(*entry, &on_disk_);
  timetable_.note_page_out(entry->ticket);
  return true;
}

void Pager::throw_over_budget(std::size_t bytes, std::size_t needed_bytes) const {
  // With a margin, because under another budget the blocks will lie differently.
  const std::size_t enough_mib = (needed_bytes + needed_bytes / 32 + 2 * kPageBytes) >> 20;
  const std::size_t in_use = pool_->ledger().live() - on_disk_.bytes;
  std::size_t in_small_blocks = 0;
  for (const std::size_t size : pool_->block_sizes()) {
    if (size < Lane::kSmallBytes) in_small_blocks += size;
  }
  const std::string small =
      in_small_blocks > in_use / 2
          ? fmt::format(", and {} of that is in blocks under 64 KiB, which are never paged",
                        format_bytes(in_small_blocks))
          : "";
  throw OutOfMemory(settings_.describe(fmt::format(
      "cannot fit {} more in a `ram_budget` of {}, because only idle blocks can be paged and {} is "
      "in use{}; raise it to {}MiB for this request, or to {}MiB if gradients and optimizer state "
      "are still to come, or use a smaller batch, or with torch.compile compile per block",
      format_bytes(bytes), format_bytes(settings_.configuration.ram_budget), format_bytes(in_use),
      small, enough_mib, 2 * enough_mib)));
}

void Pager::work_ahead() noexcept try {
  if (was_surprised_ && !timetable_.is_unwinding()) {
    while (!in_ram_.entries.empty() && pool_->room_bytes() + in_both_.bytes < headroom_) {
      start_write(*last_needed(in_ram_));
    }
  }
  while (PagerEntry* const entry = first_needed(on_disk_)) {
    if (!has_room_to_read(*entry)) break;
    start_read(*entry, pool_->page_in(entry->note));
  }
} catch (const std::exception&) {
  return;  // the call that needs the transfer tries again, and reports it
}

/// Whether the block could stay in RAM from now until it is needed.
bool Pager::has_room_to_read(const PagerEntry& entry) const noexcept {
  const std::size_t room = pool_->room_bytes();
  if (!timetable_.is_on_time()) {
    return timetable_.is_unwinding() && room >= padded_size(entry) + headroom_;
  }
  const std::size_t taken = padded_size(entry) + headroom_ / 8;  // for partly used pages
  return room >= taken &&
         timetable_.stays_under(pool_->ledger().live() + room - taken, entry.ticket.due);
}

void Pager::start_write(PagerEntry& entry) {
  Transfer& transfer = entry.transfer;
  if (transfer.offset == 0) transfer.offset = file_space_.take(padded_size(entry), 1, {});
  if (transfer.offset == 0) {
    throw OutOfMemory(settings_.describe("cannot page more than 8 TiB; free some blocks"));
  }
  cycles_since_write_ = 0;
  transfer.direction = Direction::Write;
  transfer.memory = {entry.data, padded_size(entry)};
  pool_->poisoner().unpoison(transfer.memory.data(), transfer.memory.size());
  disk_.start(transfer);
  shelve(entry, &in_both_);
}

void Pager::start_read(PagerEntry& entry, void* memory) {
  Transfer& transfer = entry.transfer;
  transfer.direction = Direction::Read;
  transfer.memory = {static_cast<std::byte*>(memory), padded_size(entry)};
  pool_->poisoner().unpoison(transfer.memory.data(), transfer.memory.size());
  try {
    disk_.start(transfer);
  } catch (...) {
    pool_->page_out(memory);
    throw;
  }
  entry.data = transfer.memory.data();
  shelve(entry, &in_both_);
}

/// Takes the entry off its shelf, and gives up its place in the file.
void Pager::leave_disk(PagerEntry& entry) noexcept {
  disk_.cancel(entry.transfer);
  if (entry.transfer.offset != 0) file_space_.give_back(std::exchange(entry.transfer.offset, 0));
  shelve(entry, nullptr);
}

}  // namespace tenure::detail
