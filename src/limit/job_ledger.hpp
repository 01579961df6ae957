#pragma once

#include <sys/types.h>
#include <tenure/base/duration.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "os/shared_segment.hpp"

namespace tenure::detail {

/// What the processes under one limit tell each other, in a table that they share. Any thread, and
/// a signal handler, may use it.
class JobLedger {
 public:
  /// Of one process.
  struct Figures {
    std::size_t private_bytes = 0;
    /// The processes most likely map the same of these two, so the largest figure stands for all.
    std::size_t library_bytes = 0;
    std::size_t shared_bytes = 0;
    std::size_t pageable_bytes = 0;  ///< that it could give up
    std::size_t copy_bytes = 0;      ///< its part of the copies behind shared pieces
    /// Of copies that it has from its parent, and keeps alive though it has no part in them. The
    /// largest figure stands for all.
    std::size_t inherited_copy_bytes = 0;
  };

  /// Of the other processes together.
  struct Others {
    std::size_t count = 0;
    Figures figures;
    std::size_t most_pageable_bytes = 0;  ///< of any one
    std::size_t unfilled_bytes = 0;       ///< that they are likely to fill
    /// Of those that have lately been reading their memory back.
    std::size_t hungry_count = 0;
    std::size_t hungry_pageable_bytes = 0;
  };

  /// What is said once for all.
  enum class Note { Paging, NoGuard, Overdraft };

  /// Throws std::bad_alloc.
  explicit JobLedger(SharedSegment::Key key);
  JobLedger(const JobLedger&) = delete;
  JobLedger& operator=(const JobLedger&) = delete;
  ~JobLedger() { leave(); }

  /// Call in a forked child too. A process that has called `exec` finds its old entry.
  void join() noexcept;
  void leave() noexcept;

  [[nodiscard]] bool has_member(pid_t process) const noexcept;

  void report(const Figures& own, Seconds now) noexcept;
  /// Takes what this process has been given in large blocks, and has yet to touch.
  void report_unfilled(std::size_t bytes) noexcept { own_->unfilled_bytes = bytes; }
  [[nodiscard]] Others others(Seconds now) const noexcept;
  /// Strikes out those that have ended, or have become another program, without a word.
  void review(Seconds now) noexcept;

  /// Returns the disk space of all, after taking this process's.
  std::size_t report_stored(std::size_t bytes) noexcept;
  [[nodiscard]] std::size_t stored_bytes() const noexcept;

  struct Traffic {
    std::size_t read_bytes = 0;
    std::size_t written_bytes = 0;
    std::size_t freed_bytes = 0;  ///< to make room
  };
  void add_traffic(const Traffic& more, Seconds now) noexcept;
  [[nodiscard]] Traffic traffic() const noexcept;

  // No stop holds back a write from another process, as by `process_vm_writev`, so such a write and
  // the replacing of pages take turns.

  /// Waits while the target is replacing pages. Store 0 in the result after the write.
  [[nodiscard]] std::atomic<pid_t>& begin_write_to(pid_t target) noexcept;
  /// Returns false if a write into this process does not end soon. Call the next in either case.
  [[nodiscard]] bool begin_replacing() noexcept;
  void end_replacing() noexcept { own_->is_replacing = false; }

  /// True for the first that asks.
  [[nodiscard]] bool claim(Note note) noexcept;
  /// True for one process at a time, which goes on getting it for as long as it keeps asking.
  [[nodiscard]] bool claim_terminal(Seconds now) noexcept;

 private:
  using Bytes = std::atomic<std::size_t>;

  struct alignas(64) Entry {
    std::atomic<pid_t> process;
    Bytes private_bytes;
    Bytes library_bytes;
    Bytes shared_bytes;
    Bytes pageable_bytes;
    Bytes copy_bytes;
    Bytes inherited_copy_bytes;
    Bytes unfilled_bytes;
    Bytes stored_bytes;
    std::atomic<Seconds> reported_at;
    std::atomic<Seconds> read_at;
    std::atomic<bool> is_replacing;
    std::array<std::atomic<pid_t>, 10> write_targets;
  };

  struct Table {
    Bytes read_bytes;
    Bytes written_bytes;
    Bytes freed_bytes;
    std::atomic<unsigned> notes;
    std::atomic<pid_t> terminal_writer;
    std::atomic<Seconds> terminal_claimed_at;
    Bytes used_entries;
    std::array<Entry, 4096> entries;
  };

  template <class Visit>
  void for_each_other(Visit visit) const;

  [[nodiscard]] const Entry* entry_of(pid_t process) const noexcept;

  SharedSegment segment_;
  Table& table_;
  Entry unlisted_entry_{};  // if the table is full
  Entry* own_ = &unlisted_entry_;
};

}  // namespace tenure::detail
