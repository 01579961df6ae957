// The part of FrameStore that reads and writes frames.

#include <cassert>
#include <cerrno>
#include <mutex>
#include <utility>

#include "pager/frame_store.hpp"

namespace tenure::detail {
namespace {

/// The pages of a frame that its blocks lie on.
Extent pages_in_use(const PagedFrame& frame) noexcept {
  std::uintptr_t first = UINTPTR_MAX;
  std::uintptr_t end = 0;
  frame.for_each_piece([&](const Piece& piece) {
    first = std::min(first, align_down(piece.memory.address, kDiskBlockBytes));
    end = std::max(end, align_up(piece.memory.end(), kDiskBlockBytes));
  });
  return frame.extent().overlap({first, end - first});
}

}  // namespace

void FrameStore::start_write(PagedFrame& frame) noexcept {
  assert(frame.access == Access::None && frame.contents == PagedFrame::Contents::Dirty);
  DiskCopy copy;
  if (const int error = take_place_on_disk(frame, copy)) {
    write_error_ = error;
    return;
  }
  const Extent pages = pages_in_use(frame);
  copy.first = static_cast<std::uint32_t>(pages.address - frame.address);
  copy.end = static_cast<std::uint32_t>(pages.end() - frame.address);
  stage(frame);
  start_transfer(frame, DiskFile::Direction::Write, copy);
}

int FrameStore::take_place_on_disk(const PagedFrame& frame, DiskCopy& copy) noexcept {
  const std::lock_guard guard(file_.mutex());
  const FileStore::Place place = file_.home_of(frame.address);
  if (const int error = place.error != 0 ? place.error : file_.reserve(place.offset, kFrameBytes))
    return error;
  copy.offset = place.offset;
  file_.set_held(place.offset, true);
  return 0;
}

void FrameStore::start_transfer(PagedFrame& frame, DiskFile::Direction direction,
                                const DiskCopy& copy) noexcept {
  FrameTransfer& record = *unused_transfers_.front();
  unused_transfers_.erase(record);
  transfers_.push_back(record);
  record.frame = &frame;
  record.copy = copy;
  record.is_stale = false;
  frame.transfer = &record;

  Transfer& transfer = record.transfer;
  transfer.file = file_.disk_file();
  transfer.direction = direction;
  transfer.memory = {frame.buffer + copy.first, copy.end - copy.first};
  transfer.offset = copy.offset + copy.first;
  queue_.add(transfer);
}

FrameTransfer* FrameStore::oldest_transfer() const noexcept {
  for (FrameTransfer* record = transfers_.front(); record != nullptr; record = record->next) {
    if (record->transfer.direction == DiskFile::Direction::Write) return record;
  }
  return transfers_.front();
}

void FrameStore::cancel_write(PagedFrame& frame) noexcept {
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
    PagedFrame& frame = *record.frame;
    frame.transfer = nullptr;
    if (record.transfer.direction == DiskFile::Direction::Write) finish_write(frame, record);
    if (record.transfer.direction == DiskFile::Direction::Read) finish_read(frame, record);
    record.is_stale ? drop(frame) : refile(frame);
  });
}

void FrameStore::finish_read(PagedFrame& frame, const FrameTransfer& done) noexcept {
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

void FrameStore::finish_write(PagedFrame& frame, const FrameTransfer& done) noexcept {
  if (done.transfer.error != ECANCELED) write_error_ = done.transfer.error;
  // The staging area is not large enough for all that a broken disk would leave there.
  if (done.transfer.error != 0 && done.transfer.error != ECANCELED && !done.is_stale)
    move_in(frame, Access::None);
  if (done.is_stale || done.transfer.error != 0) return hold_place(done.copy, false);
  frame.contents = PagedFrame::Contents::Saved;
  frame.copy = done.copy;
  show_copy(frame);
  const std::lock_guard guard(file_.mutex());
  file_.note_written(done.copy.offset, done.copy.end - done.copy.first);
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

void FrameStore::end_transfer(FrameTransfer& record) noexcept {
  for (;;) {
    const std::uint32_t completions = queue_.completions();
    if (queue_.cancel(record.transfer)) return reap();
    queue_.wait_for_completion(completions);
  }
}

void FrameStore::end_transfers() noexcept {
  while (FrameTransfer* const record = transfers_.front()) end_transfer(*record);
}

void FrameStore::forget_transfers() noexcept {
  queue_.forget_parent();
  file_.mutex().reset();
  transfers_.for_each([](FrameTransfer& record) {
    record.transfer.error = ECANCELED;
    record.transfer.is_pending = false;
  });
  reap();
}

}  // namespace tenure::detail
