#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/time_share.hpp"
#include "limit/cushion.hpp"
#include "limit/growth_brake.hpp"
#include "limit/memory_limit.hpp"
#include "limit/notices.hpp"
#include "limit/paging_clock.hpp"
#include "limit/tuning.hpp"
#include "limit/usage_meter.hpp"
#include "pager/frame_pager.hpp"
#include "pager/policy/repeat_meter.hpp"
#include "remap/freezer.hpp"
#include "remap/read_around.hpp"

namespace tenure::detail {

/// What a governor needs of the process that it runs in.
class GovernedProcess : public RemapRules {
 public:
  /// The job has used half of its limit. It may be said again.
  virtual void prepare_for_pressure() noexcept = 0;
  /// What its allocator has handed out or keeps, touched or not.
  [[nodiscard]] virtual std::size_t promised_bytes() const noexcept = 0;
  /// Gives back the memory that its allocator keeps for later.
  virtual void release_idle_memory() noexcept = 0;

  /// Calls `work` with the locks held that the rules and the next function need.
  virtual void with_rules_locked(const std::function<void()>& work) noexcept = 0;
  /// Why nothing may be paged now, or null. It is for that work.
  [[nodiscard]] virtual const char* find_obstacle() noexcept = 0;

  /// Whether every way to its large blocks is known, so that those may be closed. A thorough
  /// look can take milliseconds.
  [[nodiscard]] virtual bool may_have_frames(bool is_thorough) noexcept = 0;
  /// A thread has been seen to run on a stack at this address.
  virtual void note_stack(std::uintptr_t address) noexcept = 0;
  /// Calls `start(blocks)` while its large blocks cannot change. Throws std::bad_alloc.
  virtual void offer_blocks(const std::function<void(std::span<const Extent>)>& start) = 0;
  /// Calls `take(frame)` for each whole frame of a mapped file that could be attached, while
  /// none of those can change.
  virtual void offer_mapped_frames(const std::function<void(Extent)>& take) noexcept = 0;

 protected:
  ~GovernedProcess() = default;
};

struct PagingTotals {
  std::size_t read_bytes = 0;
  std::size_t written_bytes = 0;
  std::size_t stored_bytes = 0;
  Seconds waited{};  ///< in stops, and for frames
  Seconds longest_stop{};
};

/// Keeps one process's part of a job under its limit. It freezes memory when the job nears that,
/// and gives frames to a program that has earned them. Call it with all signals blocked.
class Governor final : FrameBudget {
 public:
  /// It keeps its arguments, and does not allocate until the job has used half its limit.
  Governor(MemoryLimit& limit, GovernedProcess& process, const std::filesystem::path& directory,
           bool is_quiet) noexcept;

  /// For one thread, which calls it again after the time that it returns.
  [[nodiscard]] Seconds poll() noexcept;

  // These are for when that thread is not running.

  /// Opens what `poll` would, and reports the process to the job.
  void prepare() noexcept;
  /// Call before `fork`, and hold `mutex` until after it.
  void prepare_fork() noexcept;
  /// In a forked child: lets go of the parent's files. It must then be made anew, not destroyed.
  void abandon() noexcept;
  void start_child() noexcept;
  /// It ends the pager's threads, until the next poll. The polling thread may call these two.
  void stop_threads() noexcept;
  /// Of the process, at the last poll.
  [[nodiscard]] std::size_t thread_count() const noexcept { return meter_.status().threads; }

  // Any thread may call the rest.

  /// While it is held, nothing is frozen, no helper lives, and frames do not start.
  [[nodiscard]] RankedMutex& mutex() noexcept { return remap_lock_; }
  /// Null until frames are first given.
  [[nodiscard]] FramePager* pager() const noexcept { return shown_pager_; }
  [[nodiscard]] Notices& notices() noexcept { return notices_; }
  [[nodiscard]] PagingTotals totals() const noexcept;
  [[nodiscard]] bool has_paged() const noexcept { return has_paged_; }
  /// Whether the job was far from its limit at the last look.
  [[nodiscard]] bool has_ample_room() const noexcept { return has_ample_room_; }

  /// The process has mapped so much, and is likely to fill it. Signals need not be blocked for this
  /// and the next two.
  void note_mapping(std::size_t bytes) noexcept;
  /// The allocator has handed out a large block. If that is the first which does not fit, it waits
  /// for the next poll.
  void note_promise() noexcept;
  /// Whether a thread that is about to take so much should open the store first. A busy disk could
  /// keep the polling thread waiting for that.
  [[nodiscard]] bool needs_store_for(std::size_t bytes) const noexcept;
  /// It calls `malloc` the first time.
  bool open_store() noexcept;
  void note_birth(Site site) noexcept { repeat_meter_.note_birth(site); }
  /// With the mutex: the frozen pages of a range are about to move.
  void note_move(Extent pages) noexcept;
  /// As the guard's. It then calls `pin`, before anything can be frozen again.
  bool thaw(Extent pages, const std::function<void()>& pin) noexcept;
  /// Runs another's work with the threads stopped, unless the process has frames or may not be
  /// paged. Returns null if it has, and otherwise why not, in words that follow "because".
  const char* run_in_stop(const std::function<void(const RemapGuard&)>& work) noexcept;
  /// Call when the process ends, so that it leaves no helper. A signal handler may.
  void finish() noexcept;
  /// Withdraws the frames, and gives up paging for good. `reason` is as for `note_obstacle`.
  void give_up(const char* reason) noexcept;

 private:
  using MemoryStatus = MemoryLimit::MemoryStatus;

  /// Why the threads are stopped.
  enum class Errand {
    /// Only to learn whether they can be and how long that takes, and to have all at hand.
    Rehearse,
    MakeRoom,
    Age,
    Collect,
  };

  std::ptrdiff_t spare_bytes(const FrameUse& use) noexcept override;
  bool may_page() noexcept override;

  [[nodiscard]] bool has_frames() const noexcept {
    return pager() != nullptr && pager()->is_active();
  }
  [[nodiscard]] bool is_at_rest(Seconds now) const noexcept {
    return now - busy_at_ > limit_tuning::kLately;
  }
  [[nodiscard]] std::size_t follow_traffic(Seconds now) noexcept;
  void follow_growth(const MemoryStatus& memory, Seconds now) noexcept;
  [[nodiscard]] std::size_t unbounded_bytes(const MemoryStatus& memory) const noexcept;
  [[nodiscard]] std::size_t threshold(const MemoryStatus& memory) const noexcept;
  [[nodiscard]] bool must_give(const MemoryStatus& memory, std::size_t goal) const noexcept;
  [[nodiscard]] Seconds time_to_next_poll(const MemoryStatus& memory, Seconds now) noexcept;
  void make_room(MemoryStatus& memory, Seconds now) noexcept;
  void look_after_store(const MemoryStatus& memory, Seconds now) noexcept;
  void judge(const MemoryStatus& memory, Seconds now) noexcept;
  void note_stuck(Seconds now) noexcept;
  void note_paging() noexcept;

  // In governor_stops.cpp.
  [[nodiscard]] bool make_guard() noexcept;
  ThreadStop::Outcome stop_for(const std::function<void()>& work) noexcept;
  void run_errand(Errand errand, Seconds now) noexcept;
  void page_out_to_make_room(Seconds started_at) noexcept;
  void page_out_old_frames(Seconds started_at) noexcept;
  void collect_dead_places(bool is_forced) noexcept;

  // In governor_frames.cpp.
  void start_frames() noexcept;
  void follow_frames(std::size_t read_bytes, MemoryStatus& memory, Seconds now) noexcept;
  void adopt_mapped_frames() noexcept;

  MemoryLimit& limit_;
  GovernedProcess& process_;
  const std::filesystem::path& directory_;
  UsageMeter meter_{limit_};
  Notices notices_;
  RepeatMeter repeat_meter_;

  // The polling thread's.
  Cushion cushion_{limit_.is_of_container()};
  GrowthBrake brake_;
  PagingClock clock_;
  std::optional<ReadAround> read_around_;
  std::size_t read_without_pager_ = 0;  // the most bytes that it has seemed to be
  std::size_t misses_ = 0;
  Seconds missed_at_{};
  std::size_t reported_written_bytes_ = 0;
  std::size_t read_since_sweep_ = 0;
  std::size_t anonymous_at_survey_ = 0;
  std::size_t anonymous_at_poll_ = 0;
  std::size_t promised_bytes_ = 0;
  std::size_t unpromised_bytes_ = 0;  // the most that the job has been seen to have beside those
  int vain_stops_ = 0;  // in a row, at which the program's files had already passed the ceiling
  bool do_promises_fit_ = false;
  bool has_grown_ = false;
  bool has_neighbours_ = false;
  bool has_stopped_ = false;
  bool is_way_clear_ = false;  // the last look found no obstacle
  bool lacks_guard_ = false;
  bool is_stuck_ = false;
  bool resumes_frames_ = false;
  std::optional<Seconds> next_try_;  // after it could not make room
  Seconds time_between_tries_{};
  Seconds next_collection_{};
  Seconds next_review_{};
  std::optional<Seconds> poll_due_at_;
  Seconds lateness_{};  // of this poll
  Seconds cpu_time_then_{};
  Seconds busy_at_{};
  TimeShare adoptions_;
  TimeShare searches_;
  TimeShare neighbour_counts_;
  PagerStats pager_stats_;

  RankedMutex remap_lock_{LockRank::Remap};  // guards the next four against other threads
  std::unique_ptr<RemapGuard> remap_guard_;
  std::unique_ptr<FileStore> store_;
  std::unique_ptr<Freezer> freezer_;
  std::unique_ptr<FramePager> pager_;

  std::atomic<FramePager*> shown_pager_ = nullptr;
  std::atomic<bool> is_store_open_ = false;
  std::atomic<bool> has_failed_to_open_ = false;
  std::atomic<bool> expects_burst_ = false;
  std::atomic<bool> has_given_up_ = false;
  std::atomic<bool> is_finished_ = false;
  std::atomic<bool> has_paged_ = false;
  std::atomic<bool> has_ample_room_ = true;
  std::atomic<std::size_t> last_used_ = 0;
  std::atomic<std::size_t> most_promised_bytes_ = SIZE_MAX;  // that fit, while they do
  std::atomic<std::size_t> frame_line_ = 0;  // the use up to which frames may take memory
  std::atomic<std::size_t> read_bytes_ = 0;
  std::atomic<std::size_t> written_bytes_ = 0;
  std::atomic<std::size_t> stored_bytes_ = 0;
  std::atomic<Seconds> waited_{};
  std::atomic<Seconds> stopped_{};
  std::atomic<Seconds> longest_stop_{};
};

}  // namespace tenure::detail
