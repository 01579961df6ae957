// The part of FrameStore that reads and writes frames.

#include <cassert>
#include <cerrno>
#include <utility>

#include "swap/frame_store.hpp"

namespace tenure::detail {
namespace {

/// The pages of a frame that its blocks lie on.
Extent pages_in_use(const SwapFrame& frame) noexcept {
  std::uintptr_t first = UINTPTR_MAX;
  std::uintptr_t end = 0;
  frame.for_each_piece([&](const Piece& piece) {
    first = std::min(first, align_down(piece.memory.address, kDiskBlockBytes));
    end = std::max(end, align_up(piece.memory.end(), kDiskBlockBytes));
  });
  return frame.extent().overlap({first, end - first});
}

}  // namespace

void FrameStore::start_write(SwapFrame& frame) noexcept {
  assert(frame.access == Access::None && frame.contents == SwapFrame::Contents::Dirty);
  if (frame.is_mapped_file() && frame.place == SwapFrame::Place::Foreign) {
    frame.origin.changed = frame.find_changed_pages();
    if (frame.origin.changed.none()) return set_contents(frame, SwapFrame::Contents::InFile);
  }
  DiskCopy copy;
  if (const int error = take_place_on_disk(copy)) {
    write_error_ = error;
    return;
  }
  const Extent pages = pages_in_use(frame);
  copy.first = static_cast<std::uint32_t>(pages.address - frame.address);
  copy.end = static_cast<std::uint32_t>(pages.end() - frame.address);
  stage(frame);
  start_transfer(frame, DiskFile::Direction::Write, copy);
}

void FrameStore::start_prefetch(SwapFrame& frame) noexcept {
  assert(frame.contents == SwapFrame::Contents::InFile && frame.access == Access::None);
  unlist(frame);
  start_transfer(frame, DiskFile::Direction::Prefetch,
                 {.file = frame.origin.file,
                  .offset = frame.origin.offset,
                  .end = static_cast<std::uint32_t>(frame.origin.bytes)});
}

/// On a full disk, a frame that is in RAM too gives up its place.
int FrameStore::take_place_on_disk(DiskCopy& copy) noexcept {
  int error = file_.take(copy);
  for (const List* const list : {&pinned_, &open_, &closed_}) {
    for (SwapFrame* frame = list->front(); error != 0 && frame != nullptr; frame = frame->next) {
      if (frame->contents != SwapFrame::Contents::Saved || !file_.owns(frame->copy)) continue;
      set_contents(*frame, SwapFrame::Contents::Dirty);
      error = file_.take(copy);
    }
  }
  return error;
}

void FrameStore::start_transfer(SwapFrame& frame, DiskFile::Direction direction,
                                const DiskCopy& copy) noexcept {
  FrameTransfer& record = *unused_transfers_.front();
  unused_transfers_.erase(record);
  transfers_.push_back(record);
  record.frame = &frame;
  record.copy = copy;
  record.is_stale = false;
  frame.transfer = &record;

  Transfer& transfer = record.transfer;
  transfer.file = copy.file.is_intact() ? copy.file.disk_file : DiskFile();  // which then fails
  transfer.direction = direction;
  std::byte* const memory = frame.buffer != nullptr ? frame.buffer : pointer_to(frame.address);
  transfer.memory = {memory + copy.first, copy.end - copy.first};
  transfer.offset = copy.offset + copy.first;
  queue_.add(transfer);
}

FrameTransfer* FrameStore::oldest_transfer() const noexcept {
  for (FrameTransfer* record = transfers_.front(); record != nullptr; record = record->next) {
    if (record->transfer.direction == DiskFile::Direction::Write) return record;
  }
  return transfers_.front();
}

void FrameStore::cancel_write(SwapFrame& frame) noexcept {
  Transfer& transfer = frame.transfer->transfer;
  if (transfer.direction == DiskFile::Direction::Write && queue_.cancel(transfer)) reap();
}

void FrameStore::reap() noexcept {
  transfers_.for_each([&](FrameTransfer& record) {
    if (record.transfer.is_pending) return;
    transfers_.erase(record);
    unused_transfers_.push_back(record);
    if (record.transfer.error == 0) {
      // One that took very long may have been stopped along with the process.
      transfer_time_ +=
          (std::min(record.transfer.duration, 8 * transfer_time_) - transfer_time_) / 16;
    }
    SwapFrame& frame = *record.frame;
    frame.transfer = nullptr;
    if (record.transfer.direction == DiskFile::Direction::Write) finish_write(frame, record);
    if (record.transfer.direction == DiskFile::Direction::Read) finish_read(frame, record);
    record.is_stale ? drop(frame) : refile(frame);
  });
}

void FrameStore::finish_read(SwapFrame& frame, const FrameTransfer& done) noexcept {
  if (done.is_stale) return;
  if (done.transfer.error == 0) {
    frame.failed_reads = 0;
    return;
  }
  if (done.transfer.error != ECANCELED) {
    read_error_ = done.transfer.error;
    frame.failed_reads += frame.failed_reads != UINT8_MAX ? 1 : 0;
  }
  drop(frame);
}

void FrameStore::finish_write(SwapFrame& frame, const FrameTransfer& done) noexcept {
  if (done.transfer.error != ECANCELED) write_error_ = done.transfer.error;
  // The staging area is not large enough for all that a broken disk would leave there.
  if (done.transfer.error != 0 && done.transfer.error != ECANCELED && !done.is_stale)
    move_in(frame, Access::None);
  if (done.is_stale || done.transfer.error != 0) return file_.give_back(done.copy);
  frame.contents = SwapFrame::Contents::Saved;
  frame.copy = done.copy;
}

void FrameStore::wait_for(FrameTransfer& record, RankedMutex& lock) noexcept {
  const std::uint32_t completions = queue_.completions();
  Transfer& transfer = record.transfer;
  if (transfer.is_pending) {
    const bool is_claimed = queue_.claim(transfer);
    lock.unlock();
    is_claimed ? queue_.run(transfer) : queue_.wait_for_completion(completions);
    lock.lock();
  }
  reap();
}

void FrameStore::end_transfers() noexcept {
  transfers_.for_each([&](FrameTransfer& record) {
    for (;;) {
      const std::uint32_t completions = queue_.completions();
      if (queue_.cancel(record.transfer)) break;
      queue_.wait_for_completion(completions);
    }
  });
  reap();
}

}  // namespace tenure::detail
