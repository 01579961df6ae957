// The part of FramePager that answers a touch.

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/clock.hpp"
#include "os/give_up.hpp"
#include "pager/frame_pager.hpp"
#include "pager/frame_pager_guard.hpp"

namespace tenure::detail {
namespace {

/// The last fault of this thread that found nothing to do.
struct NeedlessFault {
  std::uintptr_t address = 0;
  std::uint32_t closings = 0;
  Access access = Access::None;

  friend bool operator==(const NeedlessFault&, const NeedlessFault&) = default;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local NeedlessFault last_needless_fault;

/// Keeps the CPU time that a thread spends on a touch out of that which it spends computing.
class TimeOfTouch {
 public:
  TimeOfTouch() noexcept { computed += read_clock(CLOCK_THREAD_CPUTIME_ID) - last_return; }
  TimeOfTouch(const TimeOfTouch&) = delete;
  TimeOfTouch& operator=(const TimeOfTouch&) = delete;
  ~TimeOfTouch() { last_return = read_clock(CLOCK_THREAD_CPUTIME_ID); }

  /// By this thread, since the last call. A forked child's clock starts again.
  static Seconds take_computed() noexcept {
    return std::clamp(std::exchange(computed, {}), Seconds(0), Seconds(1));
  }

 private:
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Seconds computed{};
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Seconds last_return{};
};

}  // namespace

bool FramePager::handle_fault(std::uintptr_t address, bool is_write) noexcept {
  PagedFrame* const frame = store_.find(address);
  if (frame == nullptr) return false;
  const InsideTenure inside;
  const TimeOfTouch time;
  lock();
  const std::lock_guard guard(lock_, std::adopt_lock);
  Access access = is_write ? Access::Write : Access::Read;
  if (frame->address == 0 || frame->access >= access) {
    // Another thread has seen to it meanwhile, unless the same fault comes again.
    const NeedlessFault fault{address, frame->closings, frame->access};
    if (std::exchange(last_needless_fault, fault) != fault) return true;
    last_needless_fault = {};
    if (frame->access != Access::Read) return false;
    access = Access::Write;
  }

  ++stats_.faults;
  FrameGate& gate = *FrameGate::find(address);
  (void)gate.pin(access);
  touch(*frame, address, access);
  gate.unpin();
  return true;
}

void FramePager::open_pinned(std::uintptr_t address, Access access) noexcept {
  const TimeOfTouch time;
  const Guard guard(*this);
  PagedFrame* const frame = store_.find(address);
  if (frame == nullptr || frame->address == 0) return;
  if (frame->access < access) touch(*frame, address, access);
}

void FramePager::leave_to_kernel(Extent memory) noexcept {
  const Guard guard(*this);
  memory.for_each_frame([&](std::uintptr_t address) {
    PagedFrame* const frame = store_.find(address);
    if (frame == nullptr || frame->address == 0) return;
    if (frame->place == PagedFrame::Place::Nowhere &&
        frame->contents == PagedFrame::Contents::Saved)
      store_.leave_to_kernel(*frame);
  });
}

void FramePager::distrust(Extent memory) noexcept {
  const Guard guard(*this);
  memory.for_each_frame([&](std::uintptr_t address) {
    PagedFrame* const frame = store_.find(address);
    if (frame != nullptr && frame->place == PagedFrame::Place::Home)
      frame->place = PagedFrame::Place::Foreign;
  });
}

/// The frame is pinned, and the lock is let go while it is awaited.
void FramePager::touch(PagedFrame& frame, std::uintptr_t address, Access access) noexcept {
  store_.reap();
  if (Piece* const piece = frame.piece_at(address)) {
    const bool is_missing =
        frame.place == PagedFrame::Place::Nowhere && frame.contents == PagedFrame::Contents::Saved;
    const Seconds computed = is_missing ? TimeOfTouch::take_computed() : Seconds();
    if (is_missing && scatter_meter_.note_miss(frame.address, computed)) {
      ++stats_.left_to_kernel;
      return store_.leave_to_kernel(frame);
    }
    note_touch(*piece);
    stats_.unforeseen_reads += is_missing ? 1 : 0;
    if (is_missing && frame.failed_reads == 0) residency_.try_supply(frame);
    open_what_is_at_hand(*piece, access);
  }
  if (frame.access < access) {
    bring_in(frame, access);
    if (const Piece* const piece = frame.piece_at(address)) open_what_is_at_hand(*piece, access);
  }
  watch_and_plan();
}

void FramePager::note_time() noexcept {
  const Seconds now = read_clock(CLOCK_MONOTONIC);
  forecast_.note_computing(now - std::exchange(computing_since_, now));
}

void FramePager::note_touch(Piece& piece) noexcept {
  note_time();
  forecast_.note_touch(piece);
  store_.for_each_frame(piece.memory, [](PagedFrame& frame) { frame.foreseen_in = 0; });
}

/// The rest of a piece is likely to be touched next, and would cost a fault for each frame.
void FramePager::open_what_is_at_hand(const Piece& piece, Access access) noexcept {
  const std::uint32_t plan = residency_.plan_count();
  store_.for_each_frame(piece.memory, [&](PagedFrame& frame) { frame.planned_in = plan; });
  store_.for_each_frame(piece.memory, [&](PagedFrame& frame) {
    if (frame.transfer != nullptr) store_.cancel_write(frame);
    // A block of zeros is often touched in few places.
    const bool is_worth_supplying = frame.place == PagedFrame::Place::Nowhere &&
                                    frame.contents != PagedFrame::Contents::Zeros &&
                                    frame.failed_reads == 0;
    if (is_worth_supplying) residency_.try_supply(frame);
    if (frame.place != PagedFrame::Place::Nowhere && frame.transfer == nullptr) open(frame, access);
  });
}

void FramePager::bring_in(PagedFrame& frame, Access access) noexcept {
  constexpr int kMostFailedReads = 8;
  const Seconds start = read_clock(CLOCK_MONOTONIC);
  bool has_planned = false;
  while (frame.address != 0 && (frame.place == PagedFrame::Place::Nowhere || frame.transfer)) {
    if (frame.failed_reads >= kMostFailedReads) {
      give_up("tenure: cannot page in from {} ({}); {}", store_.file().directory(),
              std::strerror(store_.read_error()), remedy_for(store_.read_error()));
    }
    if (frame.transfer == nullptr && residency_.try_supply(frame)) continue;
    was_crowded_lately_ = true;
    if (!std::exchange(has_planned, true)) {
      residency_.plan();  // so that the disk has more to do afterwards
    } else if (frame.transfer != nullptr) {
      store_.wait_for(*frame.transfer, lock_);
    } else {
      residency_.wait_for_room();
    }
  }
  if (frame.address != 0) open(frame, access);

  const Seconds now = read_clock(CLOCK_MONOTONIC);
  stats_.waited += now - std::max(start, std::exchange(waited_until_, now));
  computing_since_ = now;
}

void FramePager::open(PagedFrame& frame, Access access) noexcept {
  if (frame.place == PagedFrame::Place::Kernel) return;
  watch_.note_opening(frame);
  frame.last_use = forecast_.now();
  store_.open(frame, access);
  least_unused_ = std::min(least_unused_, store_.spare_count() + store_.idle_count());
}

void FramePager::watch_and_plan() noexcept {
  if (!residency_.is_halted()) {
    watch_.close_old_frames(residency_.budget());
    residency_.plan_if_due();
  }
  if (residency_.is_halted()) withdraw_locked();
}

}  // namespace tenure::detail
