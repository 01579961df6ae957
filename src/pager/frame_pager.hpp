#pragma once

#include <tenure/base/duration.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "pager/frame_budget.hpp"
#include "pager/frame_store.hpp"
#include "pager/policy/forecast.hpp"
#include "pager/policy/scatter_meter.hpp"
#include "pager/residency.hpp"
#include "pager/touch_watch.hpp"

namespace tenure::detail {

struct PagerStats {
  FrameUse use;
  std::size_t read_bytes = 0;
  std::size_t written_bytes = 0;
  std::size_t faults = 0;
  std::size_t unforeseen_reads = 0;  ///< of frames that the program asked for before we did
  std::size_t left_to_kernel = 0;    ///< frames whose reads were wasted
  Seconds waited{};                  ///< by one thread or more
};

/// Pages blocks in whole frames, by a forecast of their use. It chooses no address: blocks are
/// *attached* where they lie, and nothing else may live in their frames.
///
/// A frame whose memory is elsewhere allows no access, and the owner must pass each fault to
/// `handle_fault`. Memory that is handed to the kernel must be pinned: see FrameGate. Thread-safe.
/// Except in `handle_fault`, a signal handler that touches a block cannot deadlock it.
class FramePager {
 public:
  /// It never holds more than `most_bytes`, pinned memory aside. Throws std::exception if it cannot
  /// page here.
  FramePager(FrameBudget& budget, FileStore& store, std::size_t most_bytes);
  FramePager(const FramePager&) = delete;
  FramePager& operator=(const FramePager&) = delete;
  ~FramePager();

  /// Attaches blocks that are in use, and from then on takes more. `mappings` are all of the
  /// process's, and nothing may be freezing. Returns false, and takes none, if memory is short.
  [[nodiscard]] bool start(std::span<const Extent> blocks,
                           std::span<const Mapping> mappings) noexcept;
  /// The same for more, if it has started.
  [[nodiscard]] bool adopt(std::span<const Extent> blocks,
                           std::span<const Mapping> mappings) noexcept;
  /// A frame that was left to the kernel earns its place again once all of it has been written.
  /// Nothing may be freezing.
  void take_back_from_kernel() noexcept;
  /// Makes all its frames ordinary or frozen memory, which costs no reading, and forgets the
  /// blocks.
  void withdraw() noexcept;
  [[nodiscard]] bool is_active() const noexcept { return is_active_; }
  /// Also one that it has left to the kernel. Unless the caller keeps it so, that may be past.
  [[nodiscard]] bool has_frame(std::uintptr_t address) noexcept;

  // For blocks of whole pages. These do nothing unless it is active, and it withdraws if its
  // records cannot grow.

  /// What the caller still has to clear of a block that is to hold zeros.
  using Uncleared = std::array<Extent, 2>;
  /// For a new block. `site` should be the same whenever the same code asks.
  Uncleared attach(Extent block, bool is_zeroed, Site site) noexcept;
  /// The block keeps its address and its contents.
  void resize(Extent block, Site site) noexcept;
  /// The block's frames stay the pager's.
  void detach(std::uintptr_t block) noexcept;
  /// Gives up whole frames, with their contents. A block on them must lie wholly in them.
  void give_back(Extent frames) noexcept;

  /// Has a frame that lies wholly in one live block read as zeros, and takes its memory. Returns
  /// false, and leaves it as it is, if it is pinned.
  [[nodiscard]] bool discard_frame(std::uintptr_t address) noexcept;

  /// Call with all signals blocked. Returns false if the touch is a mistake of the program's, and
  /// true if it should be tried again. `is_write` may be false if that is unknown.
  [[nodiscard]] bool handle_fault(std::uintptr_t address, bool is_write) noexcept;
  /// Opens a frame that the caller has pinned, as far as the program may use it.
  void open_pinned(std::uintptr_t address, Access access) noexcept;
  /// Has the frames of a range that are only on the disk be frozen memory, until they are freed.
  void leave_to_kernel(Extent memory) noexcept;

  /// The program is about to change how these pinned frames are mapped, so their memory must never
  /// serve as a buffer.
  void distrust(Extent memory) noexcept;

  /// Asks the budget, and gives up what is above it, waiting for the disk so often at most.
  FrameUse follow_budget(std::size_t most_waits) noexcept;
  /// Call now and then. It gives back memory that has long been unused, and withdraws once all
  /// blocks have fitted for a while.
  void tend(Seconds now) noexcept;
  [[nodiscard]] PagerStats stats() noexcept;
  /// Where its buffers are, which must not be frozen.
  [[nodiscard]] Extent staging_area() const noexcept { return store_.staging_area(); }

  /// Without its threads it works too, but neither reads nor writes ahead. One caller at a time.
  void start_threads() noexcept { (void)store_.queue().start_threads(); }
  void stop_threads() noexcept { store_.queue().stop_threads(); }

 private:
  class Guard;

  [[nodiscard]] std::size_t piece_count(std::size_t bytes) const noexcept;
  [[nodiscard]] bool reserve_for(std::span<const Extent> blocks) noexcept;
  [[nodiscard]] bool adopt_locked(std::span<const Extent> blocks,
                                  std::span<const Mapping> mappings) noexcept;
  void take_new_frames(Extent memory) noexcept;
  Piece& make_block(Extent memory, Site site) noexcept;
  [[nodiscard]] Piece* find_block(std::uintptr_t block) const noexcept;
  void unlink_block(Piece& first) noexcept;
  void clear_empty_frames(Extent memory) noexcept;
  void give_away(PagedFrame& frame) noexcept;
  void prepare_frames(Piece& first) noexcept;
  [[nodiscard]] Uncleared prepare_zeros(Extent memory) noexcept;

  void lock() noexcept;
  void withdraw_locked() noexcept;
  void touch(PagedFrame& frame, std::uintptr_t address, Access access) noexcept;
  void note_time() noexcept;
  void note_touch(Piece& piece) noexcept;
  void open_what_is_at_hand(const Piece& piece, Access access) noexcept;
  void bring_in(PagedFrame& frame, Access access) noexcept;
  void open(PagedFrame& frame, Access access) noexcept;
  void watch_and_plan() noexcept;

  RankedMutex lock_{LockRank::FramePager};  // guards the rest
  FrameStore store_;
  Forecast forecast_;
  Residency residency_;
  TouchWatch watch_{store_};
  ScatterMeter scatter_meter_;

  const std::size_t piece_bytes_;
  std::atomic<bool> is_active_ = false;
  /// The kernel zeroes this page in a child, which shows one that was made behind our back.
  bool* is_same_process_;

  bool was_crowded_lately_ = true;
  Seconds computing_since_{};
  Seconds waited_until_{};
  Seconds crowded_at_{};
  Seconds trimmed_at_{};
  std::size_t least_unused_ = 0;  // frames, since then
  PagerStats stats_;
};

}  // namespace tenure::detail
