#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/fork.hpp"
#include "disk/disk_queue.hpp"
#include "os/ranked_mutex.hpp"
#include "pager/paged_frame.hpp"
#include "pager/staging.hpp"
#include "store/file_store.hpp"

namespace tenure::detail {

struct FrameTransfer : ListLinks<FrameTransfer> {
  Transfer transfer;
  PagedFrame* frame = nullptr;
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
  using List = LinkedList<PagedFrame>;

  /// At most `most_frames` may hold memory at once.
  FrameStore(FileStore& file, std::size_t most_frames);
  FrameStore(const FrameStore&) = delete;
  FrameStore& operator=(const FrameStore&) = delete;
  ~FrameStore();

  /// Null unless it has ever had a frame near the address.
  [[nodiscard]] PagedFrame* find(std::uintptr_t address) const noexcept {
    return table_.find(address);
  }
  template <class Visit>
  void for_each_frame(Extent extent, Visit visit) const {
    extent.for_each_frame([&](std::uintptr_t address) { visit(*table_.find(address)); });
  }

  template <class Visit>
  void for_each_own_frame(Visit visit) const {
    table_.for_each([&](PagedFrame& frame) {
      if (frame.address != 0) visit(frame);
    });
  }

  /// Does all that can fail of taking these frames. Throws std::bad_alloc.
  void prepare_to_take(Extent frames);
  /// Takes frames in which nothing lives, and drops what they hold.
  void take_blank(Extent frames) noexcept;
  /// Takes a frame as it is: open for writing, and dirty.
  void take_foreign(std::uintptr_t address) noexcept;
  /// Has a closed foreign frame give up its memory, if that is all zeros or all in the store.
  /// `mapping` is the one that covers it.
  void empty_foreign(PagedFrame& frame, const Mapping& mapping) noexcept;
  /// Makes a frame ordinary or frozen memory with the same contents. It waits for its transfer.
  void give_away(PagedFrame& frame) noexcept;

  [[nodiscard]] const List& open_frames() const noexcept { return open_; }
  [[nodiscard]] const List& closed_frames() const noexcept { return closed_; }
  [[nodiscard]] std::size_t pinned_count() const noexcept { return pinned_.size(); }
  /// The frames and spare buffers that have memory.
  [[nodiscard]] std::size_t held_count() const noexcept { return held_; }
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
  /// needs `can_transfer`.
  void supply(PagedFrame& frame) noexcept;
  /// Makes frozen memory of a frame that is saved and nowhere, until it is cleared or taken back.
  void leave_to_kernel(PagedFrame& frame) noexcept;
  /// Takes those back that the program has since written all over, while nothing can be frozen.
  void take_back_from_kernel() noexcept;
  /// The frame must have memory. It may get more access than is asked for.
  void open(PagedFrame& frame, Access access) noexcept;
  /// Returns false if it is pinned. It takes effect in `finish_closing`, which must follow.
  bool begin_closing(PagedFrame& frame) noexcept;
  void finish_closing() noexcept;
  bool close(PagedFrame& frame) noexcept;
  /// Has the frames that have lost their pins count as open again.
  void review_pins() noexcept;
  /// For a closed and dirty frame, if `can_transfer`. It may take a spare buffer or a new one.
  void start_write(PagedFrame& frame) noexcept;
  /// Takes the memory of a closed frame that is not dirty, as `recycle_idle` does.
  void drop(PagedFrame& frame) noexcept;
  /// Forgets the contents. The frame may have a transfer.
  void clear(PagedFrame& frame) noexcept;
  /// Has a cleared frame read as zeros, without memory. Returns false if it is pinned.
  bool make_zeros(PagedFrame& frame) noexcept;

  // Transfers.

  [[nodiscard]] bool can_transfer() const noexcept { return unused_transfers_.size() != 0; }
  [[nodiscard]] std::size_t transfer_count() const noexcept { return transfers_.size(); }
  /// The oldest write, or else the oldest read, or null.
  [[nodiscard]] FrameTransfer* oldest_transfer() const noexcept;
  /// Takes a write back if it has not begun.
  void cancel_write(PagedFrame& frame) noexcept;
  /// Applies the transfers that have ended.
  void reap() noexcept;
  /// Waits a while for a transfer, with `lock` let go. It runs one that has not begun.
  void wait_for(FrameTransfer& transfer, RankedMutex& lock) noexcept;
  /// Cancels or waits for each one.
  void end_transfers() noexcept;
  /// Takes them all for cancelled, in a forked child that lacks the threads which were making them.
  void forget_transfers() noexcept;
  /// What the transfer of a frame has lately taken.
  [[nodiscard]] Seconds transfer_time() const noexcept { return transfer_time_; }
  /// The errno of the last write, or of the last read that failed.
  [[nodiscard]] int write_error() const noexcept { return write_error_; }
  [[nodiscard]] int read_error() const noexcept { return read_error_; }

  [[nodiscard]] const FileStore& file() const noexcept { return file_; }
  [[nodiscard]] Extent staging_area() const noexcept { return staging_.area(); }
  [[nodiscard]] DiskQueue& queue() noexcept { return queue_; }

 private:
  void refile(PagedFrame& frame) noexcept;
  void file_as_pinned(PagedFrame& frame) noexcept;
  void unlist(PagedFrame& frame) noexcept;
  /// Every change of contents that ends a copy goes through this.
  void set_contents(PagedFrame& frame, PagedFrame::Contents contents) noexcept;
  void move_in(PagedFrame& frame, Access access) noexcept;
  void show_copy(const PagedFrame& frame) noexcept;
  void hold_place(const DiskCopy& copy, bool is_held) noexcept;
  void end_transfer(FrameTransfer& record) noexcept;
  std::byte* take_spare() noexcept;
  void stage(PagedFrame& frame) noexcept;
  void start_transfer(PagedFrame& frame, DiskFile::Direction direction,
                      const DiskCopy& copy) noexcept;
  void finish_read(PagedFrame& frame, const FrameTransfer& done) noexcept;
  void finish_write(PagedFrame& frame, const FrameTransfer& done) noexcept;
  [[nodiscard]] int take_place_on_disk(const PagedFrame& frame, DiskCopy& copy) noexcept;

  Staging staging_;
  FileStore& file_;
  DiskQueue queue_;
  AddressMap<PagedFrame> table_;

  List open_;
  List pinned_;
  List closed_;
  List idle_;
  List left_to_kernel_;
  OwnVector<std::byte*> spare_;
  std::size_t held_ = 0;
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
