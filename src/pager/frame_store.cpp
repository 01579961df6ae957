#include "pager/frame_store.hpp"

#include <cassert>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <new>
#include <utility>

#include "os/give_up.hpp"
#include "os/process_files.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::detail {
namespace {

using Place = PagedFrame::Place;
using Contents = PagedFrame::Contents;

/// One keeps the disk busy while another waits for a core.
constexpr std::size_t kDiskThreads = 2;

FrameGate& gate_of(const PagedFrame& frame) noexcept { return *FrameGate::find(frame.address); }

}  // namespace

FrameStore::FrameStore(FileStore& file, std::size_t most_frames)
    : staging_(most_frames), file_(file), queue_(kDiskThreads) {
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
    PagedFrame& frame = *table_.find(address);
    frame.address = address;
    ++frame.closings;
    gate_of(frame).close_despite_pins();
    gate_of(frame).set_attached(true);
  });
  blank(frames);
}

void FrameStore::take_foreign(std::uintptr_t address) noexcept {
  PagedFrame& frame = *table_.find(address);
  frame.address = address;
  frame.place = Place::Foreign;
  frame.access = Access::Write;
  frame.contents = Contents::Dirty;
  gate_of(frame).set_attached(true);
  ++held_;
  refile(frame);
}

void FrameStore::empty_foreign(PagedFrame& frame, const Mapping& mapping) noexcept {
  assert(frame.place == Place::Foreign && frame.access == Access::None);
  const bool is_stored = mapping.file == file_.id() && mapping.offset % kFrameBytes == 0;
  if (mapping.pages.bytes != kFrameBytes || (!is_stored && !mapping.is_anonymous())) return;
  const std::optional<PageStates> states = process_files.pagemap.read(frame.extent());
  if (!states || states->dirty.any()) return;
  frame.contents = is_stored ? Contents::Saved : Contents::Zeros;
  frame.copy = {.offset = mapping.offset, .end = kFrameBytes};
  if (is_stored) hold_place(frame.copy, true);
  drop(frame);
  if (is_stored) file_.drop_cache(mapping.offset, kFrameBytes);
}

void FrameStore::give_away(PagedFrame& frame) noexcept {
  if (frame.transfer != nullptr) end_transfer(*frame.transfer);
  if (frame.contents == Contents::None && frame.place == Place::Home && close(frame)) drop(frame);
  if (frame.place == Place::Staged) {
    move_in(frame, Access::Write);
  } else if (frame.place == Place::Nowhere && frame.contents != Contents::Saved) {
    renew(frame.extent());
    note_not_frozen(frame.extent());
  } else if (frame.access != Access::Write) {
    set_access(frame.extent(), Access::Write);
  }
  if (frame.place != Place::Nowhere && frame.place != Place::Kernel) --held_;
  set_contents(frame, Contents::None);
  unlist(frame);
  gate_of(frame).set_attached(false);
  frame = {.closings = frame.closings + 1};
}

void FrameStore::make_spare() noexcept {
  spare_.push_back(staging_.make_buffer());
  ++held_;
}

void FrameStore::recycle_idle() noexcept {
  PagedFrame& frame = *idle_.front();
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

void FrameStore::supply(PagedFrame& frame) noexcept {
  assert(frame.place == Place::Nowhere);
  frame.place = Place::Staged;
  frame.buffer = take_spare();
  if (frame.contents == Contents::Zeros) std::memset(frame.buffer, 0, kFrameBytes);
  if (frame.contents == Contents::Saved)
    start_transfer(frame, DiskFile::Direction::Read, frame.copy);
}

void FrameStore::leave_to_kernel(PagedFrame& frame) noexcept {
  assert(frame.place == Place::Nowhere && frame.contents == Contents::Saved);
  set_access(frame.extent(), frame.access = Access::Write);
  frame.place = Place::Kernel;
  set_contents(frame, Contents::Dirty);
  gate_of(frame).set_attached(false);
  left_to_kernel_.push_back(frame);
}

void FrameStore::take_back_from_kernel() noexcept {
  left_to_kernel_.for_each([&](PagedFrame& frame) {
    const std::optional<PageStates> states = process_files.pagemap.read(frame.extent());
    if (states && bytes_of(states->dirty) == kFrameBytes) take_foreign(frame.address);
  });
}

void FrameStore::move_in(PagedFrame& frame, Access access) noexcept {
  staging_.move_in(std::exchange(frame.buffer, nullptr), frame.address, access);
  frame.place = Place::Home;
}

/// With that, withdrawing needs neither the disk nor a descriptor.
void FrameStore::show_copy(const PagedFrame& frame) noexcept {
  if (note_frozen(frame.extent()) && file_.map(frame.extent(), PROT_NONE, frame.copy.offset))
    return;
  give_up("tenure: cannot map what it has paged out to {} ({}); {}", file_.directory(),
          std::strerror(errno), errno == EBADF ? remedy_for(EBADF) : "check vm.max_map_count");
}

void FrameStore::hold_place(const DiskCopy& copy, bool is_held) noexcept {
  const std::lock_guard guard(file_.mutex());
  file_.set_held(copy.offset, is_held);
}

void FrameStore::open(PagedFrame& frame, Access access) noexcept {
  assert(frame.place != Place::Nowhere && frame.transfer == nullptr);
  const bool is_blank = frame.contents == Contents::None;
  if ((access == Access::Write || is_blank) && frame.has_pieces())
    set_contents(frame, Contents::Dirty);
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

bool FrameStore::begin_closing(PagedFrame& frame) noexcept {
  if (frame.access == Access::None) return true;
  if (frame.place == Place::Kernel) return false;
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

bool FrameStore::close(PagedFrame& frame) noexcept {
  const bool is_closed = begin_closing(frame);
  finish_closing();
  return is_closed;
}

void FrameStore::review_pins() noexcept {
  pinned_.for_each([&](PagedFrame& frame) {
    if (gate_of(frame).is_pinned()) return;
    pinned_.erase(frame);
    (frame.contents == Contents::None ? idle_ : open_).push_front(frame);
  });
}

void FrameStore::stage(PagedFrame& frame) noexcept {
  if (frame.place == Place::Home) {
    frame.buffer = staging_.move_out(frame.address);
    frame.place = frame.buffer != nullptr ? Place::Staged : Place::Foreign;
  }
  if (frame.place != Place::Foreign) return;
  if (spare_.empty()) make_spare();
  frame.buffer = take_spare();
  set_access(frame.extent(), Access::Read);
  std::memcpy(frame.buffer, pointer_to(frame.address), kFrameBytes);
  blank(frame.extent());
  frame.place = Place::Staged;
  --held_;
}

void FrameStore::drop(PagedFrame& frame) noexcept {
  assert(frame.access == Access::None && frame.contents != Contents::Dirty);
  assert(frame.transfer == nullptr);
  const bool was_staged = frame.place == Place::Staged;
  if (frame.place == Place::Home) frame.buffer = staging_.move_out(frame.address);
  if (frame.buffer != nullptr) {
    spare_.push_back(std::exchange(frame.buffer, nullptr));
  } else {
    blank(frame.extent());
    --held_;
  }
  if (frame.contents == Contents::Saved && !was_staged) show_copy(frame);
  frame.place = Place::Nowhere;
  unlist(frame);
}

void FrameStore::clear(PagedFrame& frame) noexcept {
  set_contents(frame, Contents::None);
  frame.failed_reads = 0;
  if (frame.place == Place::Kernel) {
    frame.place = Place::Nowhere;
    frame.access = Access::None;
    take_blank(frame.extent());
  }
  if (frame.transfer != nullptr) {
    frame.transfer->is_stale = true;
    if (queue_.cancel(frame.transfer->transfer)) reap();
  }
  refile(frame);
}

bool FrameStore::make_zeros(PagedFrame& frame) noexcept {
  if (frame.place != Place::Nowhere && frame.transfer == nullptr) {
    if (!close(frame)) return false;
    drop(frame);
  }
  frame.contents = Contents::Zeros;
  return true;
}

void FrameStore::set_contents(PagedFrame& frame, Contents contents) noexcept {
  if (frame.contents == Contents::Saved) hold_place(frame.copy, false);
  frame.contents = contents;
}

void FrameStore::unlist(PagedFrame& frame) noexcept {
  for (List* const list : {&open_, &pinned_, &closed_, &idle_, &left_to_kernel_}) {
    if (list->contains(frame)) list->erase(frame);
  }
}

void FrameStore::file_as_pinned(PagedFrame& frame) noexcept {
  unlist(frame);
  pinned_.push_back(frame);
}

/// Puts the frame at the end of the list that its state calls for, unless it is in that already.
void FrameStore::refile(PagedFrame& frame) noexcept {
  const bool is_blank = frame.contents == Contents::None;
  if (frame.place == Place::Nowhere || (is_blank && frame.transfer != nullptr))
    return unlist(frame);
  if (is_blank && frame.place == Place::Staged) return drop(frame);
  List& list = is_blank ? idle_ : frame.access == Access::None ? closed_ : open_;
  if (list.contains(frame)) return;
  unlist(frame);
  list.push_back(frame);
}

}  // namespace tenure::detail
