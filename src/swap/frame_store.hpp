#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "base/fork.hpp"
#include "disk/disk_queue.hpp"
#include "swap/ranked_mutex.hpp"
#include "swap/staging.hpp"
#include "swap/swap_file.hpp"
#include "swap/swap_frame.hpp"

namespace tenure::detail {

struct FrameTransfer : ListLinks<FrameTransfer> {
  Transfer transfer;
  SwapFrame* frame = nullptr;
  DiskCopy copy;
  bool is_stale = false;  ///< the frame's blocks have been freed since it began
};

/// The states of frames, and every step from one state to another. It decides nothing, and no step
/// waits for the disk, except as noted. Not thread-safe.
///
/// A frame that has memory is in one of four lists, each with the oldest first, unless it is being
/// read:
/// - *open*: the program can touch it unseen.
/// - *pinned*: it would have been closed, but for a pin.
/// - *closed*: the next touch faults. It is at home or staged, and may be being written.
/// - *idle*: its memory holds nothing of value.
class FrameStore {
 public:
  using List = LinkedList<SwapFrame>;

  /// At most `most_frames` may hold memory at once.
  FrameStore(const std::filesystem::path& directory, std::size_t most_frames);
  FrameStore(const FrameStore&) = delete;
  FrameStore& operator=(const FrameStore&) = delete;
  ~FrameStore();

  /// Null unless it has ever had a frame near the address.
  [[nodiscard]] SwapFrame* find(std::uintptr_t address) const noexcept {
    return table_.find(address);
  }
  template <class Visit>
  void for_each_frame(Extent extent, Visit visit) const {
    extent.for_each_frame([&](std::uintptr_t address) { visit(*table_.find(address)); });
  }

  template <class Visit>
  void for_each_live_frame(Visit visit) const {
    table_.for_each([&](SwapFrame& frame) {
      if (frame.has_pieces()) visit(frame);
    });
  }

  /// Does all that can fail of taking these frames. Throws std::bad_alloc.
  void prepare_to_take(Extent frames);
  /// Takes frames that are blank.
  void take_blank(Extent frames) noexcept;
  /// Takes a frame as it is: open for writing, and dirty.
  void take_foreign(std::uintptr_t address) noexcept;
  /// Gives up a frame without contents or transfer, and leaves its addresses as they are.
  void give_away(SwapFrame& frame) noexcept;

  [[nodiscard]] const List& open_frames() const noexcept { return open_; }
  [[nodiscard]] const List& closed_frames() const noexcept { return closed_; }
  [[nodiscard]] std::size_t pinned_count() const noexcept { return pinned_.size(); }
  /// The frames and spare buffers that have memory.
  [[nodiscard]] std::size_t held_count() const noexcept { return held_; }
  /// The frames that are as in their mapped files, and how many of those count as held.
  [[nodiscard]] std::size_t in_file_count() const noexcept { return in_file_; }
  [[nodiscard]] std::size_t held_in_file_count() const noexcept { return held_in_file_; }
  [[nodiscard]] std::size_t left_to_kernel_count() const noexcept { return left_to_kernel_; }
  /// How often a frame has been closed.
  [[nodiscard]] std::size_t closing_count() const noexcept { return closing_count_; }
  [[nodiscard]] std::size_t spare_count() const noexcept { return spare_.size(); }
  [[nodiscard]] std::size_t idle_count() const noexcept { return idle_.size(); }

  // The supply of buffers.

  void make_spare() noexcept;
  /// Turns the oldest idle frame's memory into a spare buffer or, if it is foreign, releases it.
  void recycle_idle() noexcept;
  void release_spare() noexcept;

  // The steps of a frame, which must have no transfer unless noted.

  /// Gives a spare buffer to a frame that is nowhere, and starts to read it if it is saved. That
  /// needs `can_transfer`. One that is as in its file needs no buffer, and is only counted.
  void supply(SwapFrame& frame) noexcept;
  /// Has the kernel load a frame of a file that has just been supplied, if `can_transfer`.
  void start_prefetch(SwapFrame& frame) noexcept;
  /// Opens a frame that is as in its file for reading, and no longer counts it. The kernel
  /// then pages it, until the program writes to it.
  void leave_to_kernel(SwapFrame& frame) noexcept;
  /// Opens a frame that is nowhere and not saved for writing, without touching its pages.
  void open_in_place(SwapFrame& frame) noexcept;
  /// The frame must have memory. It may get more access than is asked for.
  void open(SwapFrame& frame, Access access) noexcept;
  /// Returns false if it is pinned. It takes effect in `finish_closing`, which must follow.
  bool begin_closing(SwapFrame& frame) noexcept;
  void finish_closing() noexcept;
  bool close(SwapFrame& frame) noexcept;
  /// Has the frames that have lost their pins count as open again.
  void review_pins() noexcept;
  /// For a closed and dirty frame, if `can_transfer`. It may take a spare buffer or a new one.
  /// A frame of a file that turns out to have no changes is clean at once.
  void start_write(SwapFrame& frame) noexcept;
  /// Takes the memory of a closed frame that is not dirty, as `recycle_idle` does.
  void drop(SwapFrame& frame) noexcept;
  /// Forgets the contents. The frame may have a transfer.
  void clear(SwapFrame& frame) noexcept;
  /// Has a cleared frame read as zeros, without memory. Returns false if it is pinned.
  bool make_zeros(SwapFrame& frame) noexcept;
  /// Takes back the memory of a closed foreign frame that holds only zeros, or only its file.
  void empty_foreign(SwapFrame& frame) noexcept;

  // Transfers.

  [[nodiscard]] bool can_transfer() const noexcept { return unused_transfers_.size() != 0; }
  [[nodiscard]] std::size_t transfer_count() const noexcept { return transfers_.size(); }
  /// The oldest write, or else the oldest read, or null.
  [[nodiscard]] FrameTransfer* oldest_transfer() const noexcept;
  /// Takes a write back if it has not begun.
  void cancel_write(SwapFrame& frame) noexcept;
  /// Applies the transfers that have ended.
  void reap() noexcept;
  /// Waits a while for a transfer, with `lock` let go. It runs one that has not begun.
  void wait_for(FrameTransfer& transfer, RankedMutex& lock) noexcept;
  /// Cancels or waits for each one.
  void end_transfers() noexcept;
  /// What the transfer of a frame has lately taken.
  [[nodiscard]] Seconds transfer_time() const noexcept { return transfer_time_; }
  /// The errno of the last write, or of the last read that failed.
  [[nodiscard]] int write_error() const noexcept { return write_error_; }
  [[nodiscard]] int read_error() const noexcept { return read_error_; }

  /// Leaves no transfer, and every frame that has memory foreign. Call before `fork`.
  void prepare_fork() noexcept;
  void start_child() noexcept;

  [[nodiscard]] SwapFile& file() noexcept { return file_; }
  [[nodiscard]] DiskQueue& queue() noexcept { return queue_; }

 private:
  void refile(SwapFrame& frame) noexcept;
  void file_as_pinned(SwapFrame& frame) noexcept;
  void unlist(SwapFrame& frame) noexcept;
  /// Every change of contents that ends a copy, or concerns a mapped file, goes through this.
  void set_contents(SwapFrame& frame, SwapFrame::Contents contents) noexcept;
  void move_in(SwapFrame& frame, Access access) noexcept;
  std::byte* take_spare() noexcept;
  void stage(SwapFrame& frame) noexcept;
  void start_transfer(SwapFrame& frame, DiskFile::Direction direction,
                      const DiskCopy& copy) noexcept;
  void finish_read(SwapFrame& frame, const FrameTransfer& done) noexcept;
  void finish_write(SwapFrame& frame, const FrameTransfer& done) noexcept;
  [[nodiscard]] int take_place_on_disk(DiskCopy& copy) noexcept;

  Staging staging_;
  SwapFile file_;
  DiskQueue queue_;
  FrameTable<SwapFrame> table_;

  List open_;
  List pinned_;
  List closed_;
  List idle_;
  SwapVector<std::byte*> spare_;
  std::size_t held_ = 0;
  std::size_t in_file_ = 0;
  std::size_t held_in_file_ = 0;
  std::size_t left_to_kernel_ = 0;
  std::size_t closing_count_ = 0;
  Extent closing_;

  std::array<FrameTransfer, 192> transfer_records_;
  LinkedList<FrameTransfer> transfers_;
  LinkedList<FrameTransfer> unused_transfers_;
  Seconds transfer_time_{1e-3};
  int write_error_ = 0;
  int read_error_ = 0;
};

}  // namespace tenure::detail
