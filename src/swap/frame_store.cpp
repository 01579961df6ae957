#include "swap/frame_store.hpp"

#include <cassert>
#include <cstring>
#include <new>
#include <utility>

namespace tenure::detail {
namespace {

using Place = SwapFrame::Place;
using Contents = SwapFrame::Contents;

/// One keeps the disk busy while another waits for a core.
constexpr std::size_t kDiskThreads = 2;

FrameGate& gate_of(const SwapFrame& frame) noexcept { return *FrameGate::find(frame.address); }

bool is_left_to_kernel(const SwapFrame& frame) noexcept {
  return frame.place == Place::Nowhere && frame.contents == Contents::InFile &&
         frame.access != Access::None;
}

}  // namespace

FrameStore::FrameStore(const std::filesystem::path& directory, std::size_t most_frames)
    : staging_(most_frames), file_(directory), queue_(kDiskThreads) {
  spare_.reserve(most_frames);
  for (FrameTransfer& record : transfer_records_) unused_transfers_.push_back(record);
}

FrameStore::~FrameStore() {
  end_transfers();
  table_.clear();
}

void FrameStore::prepare_to_take(Extent frames) {
  frames.for_each_frame([&](std::uintptr_t address) {
    if (table_.make(address) == nullptr || FrameGate::make(address) == nullptr) {
      throw std::bad_alloc();
    }
  });
}

void FrameStore::take_blank(Extent frames) noexcept {
  frames.for_each_frame([&](std::uintptr_t address) {
    SwapFrame& frame = *table_.find(address);
    frame.address = address;
    ++frame.closings;
    gate_of(frame).close_despite_pins();
    gate_of(frame).set_swapped(true);
  });
}

void FrameStore::take_foreign(std::uintptr_t address) noexcept {
  SwapFrame& frame = *table_.find(address);
  frame.address = address;
  frame.place = Place::Foreign;
  frame.access = Access::Write;
  frame.contents = Contents::Dirty;
  gate_of(frame).set_swapped(true);
  ++held_;
  refile(frame);
}

void FrameStore::give_away(SwapFrame& frame) noexcept {
  assert(frame.contents == Contents::None && frame.transfer == nullptr);
  assert(frame.place != Place::Staged);
  if (frame.place != Place::Nowhere) --held_;
  unlist(frame);
  gate_of(frame).set_swapped(false);
  frame = {.closings = frame.closings + 1};
}

void FrameStore::make_spare() noexcept {
  spare_.push_back(staging_.make_buffer());
  ++held_;
}

void FrameStore::recycle_idle() noexcept {
  SwapFrame& frame = *idle_.front();
  if (frame.access != Access::None) {
    // Only a stray touch can be lost if it moves while it is open, so that is not made an
    // `mprotect`.
    if (!gate_of(frame).close()) return file_as_pinned(frame);
    if (frame.has_pieces()) set_access(frame.extent(), Access::None);
    frame.access = Access::None;
    ++frame.closings;
  }
  drop(frame);
}

void FrameStore::release_spare() noexcept {
  staging_.release(take_spare());
  --held_;
}

std::byte* FrameStore::take_spare() noexcept {
  std::byte* const buffer = spare_.back();
  spare_.pop_back();
  return buffer;
}

void FrameStore::supply(SwapFrame& frame) noexcept {
  assert(frame.place == Place::Nowhere);
  if (frame.contents == Contents::InFile) {
    if (is_left_to_kernel(frame)) --left_to_kernel_;
    frame.place = Place::Foreign;
    ++held_;
    ++held_in_file_;
    return refile(frame);
  }
  frame.place = Place::Staged;
  frame.buffer = take_spare();
  if (frame.contents == Contents::Zeros) std::memset(frame.buffer, 0, kFrameBytes);
  if (frame.contents == Contents::Saved)
    start_transfer(frame, DiskFile::Direction::Read, frame.copy);
}

void FrameStore::leave_to_kernel(SwapFrame& frame) noexcept {
  assert(frame.contents == Contents::InFile && frame.transfer == nullptr);
  assert(!is_left_to_kernel(frame));
  if (std::exchange(frame.place, Place::Nowhere) != Place::Nowhere) {
    --held_;
    --held_in_file_;
  }
  ++left_to_kernel_;
  unlist(frame);
  set_access(frame.extent(), frame.access = Access::Read);
  gate_of(frame).open(Access::Read);
}

void FrameStore::open_in_place(SwapFrame& frame) noexcept {
  assert(frame.place == Place::Nowhere && frame.contents != Contents::Saved);
  set_contents(frame, Contents::Dirty);
  frame.place = Place::Foreign;
  ++held_;
  open(frame, Access::Write);
}

/// A buffer that holds only some pages of a file cannot take the frame's place.
void FrameStore::move_in(SwapFrame& frame, Access access) noexcept {
  std::byte* const buffer = std::exchange(frame.buffer, nullptr);
  if (!frame.is_mapped_file() || frame.origin.is_all_changed()) {
    staging_.move_in(buffer, frame.address, access);
    frame.place = Place::Home;
    return;
  }
  frame.origin.map_with_changes(buffer, frame.address, access);
  frame.place = Place::Foreign;
  staging_.release(buffer);
}

void FrameStore::open(SwapFrame& frame, Access access) noexcept {
  assert(frame.place != Place::Nowhere && frame.transfer == nullptr);
  const bool is_blank = frame.contents == Contents::None;
  if ((access == Access::Write || is_blank) && frame.has_pieces()) {
    frame.was_changed |= frame.is_on_disk();
    set_contents(frame, Contents::Dirty);
  }
  if (is_blank || frame.contents == Contents::Dirty) access = Access::Write;
  if (frame.place == Place::Staged) {
    move_in(frame, access);
  } else if (access > frame.access) {
    set_access(frame.extent(), access);
  }
  frame.access = std::max(frame.access, access);
  gate_of(frame).open(frame.access);
  unlist(frame);
  refile(frame);
}

bool FrameStore::begin_closing(SwapFrame& frame) noexcept {
  if (frame.access == Access::None) return true;
  if (!gate_of(frame).close()) {
    file_as_pinned(frame);
    return false;
  }
  if (frame.address != closing_.end()) {
    finish_closing();
    closing_.address = frame.address;
  }
  closing_.bytes += kFrameBytes;
  ++closing_count_;
  frame.access = Access::None;
  ++frame.closings;
  refile(frame);
  return true;
}

void FrameStore::finish_closing() noexcept {
  if (closing_.bytes != 0) set_access(closing_, Access::None);
  closing_ = {};
}

bool FrameStore::close(SwapFrame& frame) noexcept {
  const bool is_closed = begin_closing(frame);
  finish_closing();
  return is_closed;
}

void FrameStore::review_pins() noexcept {
  pinned_.for_each([&](SwapFrame& frame) {
    if (gate_of(frame).is_pinned()) return;
    pinned_.erase(frame);
    (frame.contents == Contents::None ? idle_ : open_).push_front(frame);
  });
}

void FrameStore::stage(SwapFrame& frame) noexcept {
  if (frame.place == Place::Home) {
    frame.buffer = staging_.move_out(frame.address);
    frame.place = frame.buffer != nullptr ? Place::Staged : Place::Foreign;
  }
  if (frame.place != Place::Foreign) return;
  if (spare_.empty()) make_spare();
  frame.buffer = take_spare();
  set_access(frame.extent(), Access::Read);
  if (frame.is_mapped_file()) {
    frame.origin.copy_changed(pointer_to(frame.address), frame.buffer);
  } else {
    std::memcpy(frame.buffer, pointer_to(frame.address), kFrameBytes);
  }
  blank(frame.extent());
  frame.place = Place::Staged;
  --held_;
}

void FrameStore::drop(SwapFrame& frame) noexcept {
  assert(frame.access == Access::None && frame.contents != Contents::Dirty);
  assert(frame.transfer == nullptr);
  if (frame.place == Place::Home) frame.buffer = staging_.move_out(frame.address);
  if (frame.buffer != nullptr) {
    spare_.push_back(std::exchange(frame.buffer, nullptr));
  } else if (frame.contents == Contents::InFile) {
    frame.origin.unmap_pages(frame.address);
    --held_;
    --held_in_file_;
  } else {
    blank(frame.extent());
    --held_;
  }
  frame.place = Place::Nowhere;
  unlist(frame);
}

void FrameStore::clear(SwapFrame& frame) noexcept {
  set_contents(frame, Contents::None);
  frame.was_changed = false;
  frame.failed_reads = 0;
  if (frame.transfer != nullptr) {
    frame.transfer->is_stale = true;
    if (queue_.cancel(frame.transfer->transfer)) reap();
  }
  refile(frame);
}

bool FrameStore::make_zeros(SwapFrame& frame) noexcept {
  if (frame.place != Place::Nowhere && frame.transfer == nullptr) {
    if (!close(frame)) return false;
    drop(frame);
  }
  frame.contents = Contents::Zeros;
  return true;
}

void FrameStore::empty_foreign(SwapFrame& frame) noexcept {
  set_contents(frame, frame.is_mapped_file() ? Contents::InFile : Contents::Zeros);
  drop(frame);
}

void FrameStore::set_contents(SwapFrame& frame, Contents contents) noexcept {
  if (frame.contents == Contents::Saved) file_.give_back(frame.copy);
  const int change = int{contents == Contents::InFile} - int{frame.contents == Contents::InFile};
  in_file_ += change;
  if (is_left_to_kernel(frame)) left_to_kernel_ += change;
  if (frame.place != Place::Nowhere) held_in_file_ += change;
  frame.contents = contents;
}

void FrameStore::unlist(SwapFrame& frame) noexcept {
  for (List* const list : {&open_, &pinned_, &closed_, &idle_}) {
    if (list->contains(frame)) list->erase(frame);
  }
}

void FrameStore::file_as_pinned(SwapFrame& frame) noexcept {
  unlist(frame);
  pinned_.push_back(frame);
}

/// Puts the frame at the end of the list that its state calls for, unless it is in that already.
void FrameStore::refile(SwapFrame& frame) noexcept {
  const bool is_blank = frame.contents == Contents::None;
  if (frame.place == Place::Nowhere || (is_blank && frame.transfer != nullptr))
    return unlist(frame);
  if (is_blank && frame.place == Place::Staged) return drop(frame);
  List& list = is_blank ? idle_ : frame.access == Access::None ? closed_ : open_;
  if (list.contains(frame)) return;
  unlist(frame);
  list.push_back(frame);
}

void FrameStore::prepare_fork() noexcept {
  end_transfers();
  while (idle_.size() != 0 || !spare_.empty()) spare_.empty() ? recycle_idle() : release_spare();
  // Whichever process wrote to a shared huge page first would be left with small ones.
  for (const List* const list : {&open_, &pinned_, &closed_}) {
    list->for_each([&](SwapFrame& frame) {
      if (frame.place == Place::Staged) move_in(frame, Access::None);
      frame.place = Place::Foreign;
    });
  }
  file_.prepare_fork();
}

void FrameStore::start_child() noexcept {
  queue_.forget_parent();
  file_.start_child();
  // The parent's memory stays in use for as long as the child shares it.
  open_.for_each([&](SwapFrame& frame) {
    if (frame.contents != Contents::Dirty) begin_closing(frame);
  });
  finish_closing();
  closed_.for_each([&](SwapFrame& frame) {
    if (frame.contents != Contents::Dirty) drop(frame);
  });
}

}  // namespace tenure::detail
