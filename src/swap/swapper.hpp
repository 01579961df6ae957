#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "swap/forecast.hpp"
#include "swap/frame_store.hpp"
#include "swap/residency.hpp"
#include "swap/scatter_meter.hpp"
#include "swap/size_classes.hpp"
#include "swap/swap_limit.hpp"
#include "swap/thrash_meter.hpp"
#include "swap/touch_watch.hpp"

namespace tenure::detail {

/// A private and writable mapping of a file. It starts on a frame, and the rest of its last frame
/// is reserved.
struct MappedFile {
  Extent pages;
  PrivateFile file;
  std::size_t offset = 0;
};

struct SwapStats {
  SwapUse use;
  std::size_t peak_live_bytes = 0;
  std::size_t read_bytes = 0;
  std::size_t written_bytes = 0;
  std::size_t faults = 0;
  std::size_t unforeseen_reads = 0;  ///< of frames that the program asked for before we did
  Seconds waited{};                  ///< by one thread or more
};

/// Serves blocks that keep their addresses while their memory comes and goes, within a limit.
///
/// A frame whose memory is elsewhere allows no access, and its owner must pass each fault to
/// `handle_fault`. Memory that is handed to the kernel must be pinned: see FrameGate. Thread-safe.
/// Except in `handle_fault`, a signal handler that touches a block cannot deadlock it.
class Swapper final : SizeClasses::Ground {
 public:
  /// It never holds more than `most_bytes`, pinned memory aside. Throws std::exception if it cannot
  /// page here.
  Swapper(SwapLimit& limit, const std::filesystem::path& directory, std::size_t most_bytes);
  /// Every block must have been freed.
  ~Swapper();

  /// The alignment is a frame at most. `site` should be the same whenever the same code asks.
  /// Null once paging has stopped, and for a block that fits neither the limit nor the disk. Throws
  /// OutOfMemory.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment, bool is_zeroed, Site site);
  /// Returns false if no live block starts there.
  [[nodiscard]] bool free(void* block) noexcept;
  /// 0 if no live block starts there.
  [[nodiscard]] std::size_t size_of(const void* block) noexcept;

  /// Has a frame that lies wholly in one live block read as zeros, and takes its memory. Returns
  /// false, and leaves it as it is, if it is pinned.
  [[nodiscard]] bool discard_frame(std::uintptr_t address) noexcept;
  /// The live block that an address lies in, or nothing.
  [[nodiscard]] Extent block_at(std::uintptr_t address) noexcept;

  /// Takes over live blocks of private memory, while they are in use, and all the frames that they
  /// lie on. Nothing else may live there. If it throws, it has taken none. It does not throw right
  /// after `prepare_to_adopt`.
  void adopt_blocks(std::span<const Extent> blocks);
  void prepare_to_adopt(std::span<const Extent> blocks);
  /// The same for a mapping, whose file must stay open until `release_file`. `is_new` says that the
  /// program cannot have changed it yet. Returns false, and leaves it alone, if it cannot.
  [[nodiscard]] bool adopt_file(const MappedFile& mapping, bool is_new) noexcept;
  /// Ends the block, and leaves its frames for the caller to unmap.
  void release_file(const MappedFile& mapping) noexcept;
  /// Makes it an ordinary mapping with the same contents, while it is in use. What has been changed
  /// of it then stays in RAM.
  void restore_file(const MappedFile& mapping) noexcept;
  /// Does what MADV_DONTNEED does to some pages of a mapping: they show the file again.
  void revert_to_file(Extent pages) noexcept;

  /// Call with all signals blocked. Returns false if the touch is a mistake of the program's, and
  /// true if it should be tried again. `is_write` may be false if that is unknown.
  [[nodiscard]] bool handle_fault(std::uintptr_t address, bool is_write) noexcept;
  /// Opens a frame that the caller has pinned, as far as the program may use it.
  void open_pinned(std::uintptr_t address, Access access) noexcept;

  /// The program is about to change how these pinned frames are mapped, so their memory must never
  /// serve as a buffer.
  void distrust(Extent memory) noexcept;

  /// Brings every block back, and returns once all are ordinary memory. They stay so until they are
  /// freed.
  void stop_paging() noexcept;
  [[nodiscard]] bool has_stopped() const noexcept { return has_stopped_; }

  /// A nameless file on the disk that it pages to, or -1.
  [[nodiscard]] int make_scratch_file() noexcept;

  /// Asks the limit, and returns once it is kept.
  SwapUse follow_limit() noexcept;
  /// Call now and then. It gives back memory and disk space that have long been unused.
  void tend(Seconds now) noexcept;
  [[nodiscard]] SwapStats stats() noexcept;

  /// Without its threads it works too, but neither reads nor writes ahead. One caller at a time.
  void start_threads() noexcept { (void)store_.queue().start_threads(); }
  void stop_threads() noexcept { store_.queue().stop_threads(); }

  /// Call these around `fork`, with all signals blocked. `saves_all` leaves the child no memory to
  /// share, at the price of writing what is dirty.
  void prepare_fork(bool saves_all) noexcept;
  void resume_parent() noexcept;
  void start_child() noexcept;

 private:
  class Guard;

  [[nodiscard]] Warmth warmth_of(Extent slot) const noexcept override;
  std::uintptr_t take_addresses(std::size_t bytes) override;

  [[nodiscard]] static std::size_t piece_count(std::size_t bytes, std::size_t piece_bytes) noexcept;
  Piece& make_block(Extent memory, std::size_t piece_bytes, Site site) noexcept;
  [[nodiscard]] Piece* find_block(const void* block) const noexcept;
  void end_block(Piece& first) noexcept;
  void prepare_frames(Piece& first) noexcept;
  [[nodiscard]] std::array<Extent, 2> prepare_zeros(Extent memory) noexcept;

  void reserve_for(std::span<const Extent> blocks, std::size_t piece_bytes);
  void give_away_file(const MappedFile& mapping) noexcept;

  void lock() noexcept;
  void touch(SwapFrame& frame, std::uintptr_t address, Access access) noexcept;
  void note_time() noexcept;
  void note_touch(Piece& piece) noexcept;
  void open_what_is_at_hand(const Piece& piece, Access access) noexcept;
  void read_ahead(const Piece& piece) noexcept;
  void bring_in(SwapFrame& frame, Access access) noexcept;
  void open(SwapFrame& frame, Access access) noexcept;
  void watch_and_plan() noexcept;
  void open_everything() noexcept;

  SwapLimit& limit_;
  RankedMutex lock_{LockRank::Swapper};  // guards the rest
  FrameStore store_;
  Forecast forecast_;
  Residency residency_;
  TouchWatch watch_{store_};
  SizeClasses classes_{*this};
  ThrashMeter thrash_meter_;
  ScatterMeter scatter_meter_;

  SwapVector<Extent> regions_;
  Extent unused_addresses_;
  const std::size_t piece_bytes_;
  std::atomic<bool> has_stopped_ = false;
  /// The kernel zeroes this page in a child, which shows one that was made behind our back.
  bool* is_same_process_;

  /// While all blocks fit, and have for a while, nothing is closed or planned.
  bool is_crowded_ = true;
  bool was_crowded_lately_ = true;
  Seconds computing_since_{};
  Seconds waited_until_{};
  Seconds crowded_at_{};
  Seconds trimmed_at_{};
  std::size_t least_unused_ = 0;  // frames, since then
  SwapStats stats_;
};

}  // namespace tenure::detail
