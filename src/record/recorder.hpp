#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "base/fork.hpp"
#include "record/journal_file.hpp"
#include "record/live_blocks.hpp"
#include "record/memory_meter.hpp"
#include "record/regions.hpp"
#include "record/site_counts.hpp"
#include "record/site_finder.hpp"

namespace tenure::detail::journal {

/// Keeps the journal of this process. Any thread may call it, but not from inside it. Memory is
/// added after it has been allocated, and taken before it is freed. If it runs out of memory
/// itself, it misses that block.
class Recorder {
 public:
  /// What the process knows of its memory, and the kernel does not.
  struct Insight {
    std::size_t pool_bytes = 0;   ///< behind the large blocks, or kept for them
    std::size_t arena_bytes = 0;  ///< the same for Python's objects
    std::size_t copy_bytes = 0;   ///< of its blocks, in shared memory
    std::size_t saved_bytes = 0;  ///< the part of those that falls to other processes
    std::size_t cap_bytes = 0;    ///< 0 for none
    bool has_paged = false;
  };

  /// It takes the process's names from `first`. Throws std::system_error and std::bad_alloc.
  Recorder(const std::string& folder, const Header& first, std::optional<PythonStack> python);

  /// The block stands for `counted_bytes`, and replaces one that was taken with that charge.
  void add_block(Kind kind, Extent block, std::size_t counted_bytes, const void* caller,
                 const Charge& replaced) noexcept;
  /// With `keeps_count`, the charge must be passed on to `add_block` or `release`.
  Charge take_block(std::uintptr_t block, bool keeps_count) noexcept;
  void release(const Charge& charge) noexcept;
  /// It leaves a block of any other kind.
  void take_object(std::uintptr_t object) noexcept;

  void add_mapping(Extent pages, std::size_t counted_bytes, const void* caller,
                   const Charge& replaced) noexcept;
  Charge take_mappings(Extent pages, bool keeps_count) noexcept;

  /// As the finder's. A call that is not worth a look at the stack is unknown.
  void note_native_call(bool is_known) noexcept;

  /// Whether it has been long since the last sample, or the process has grown much.
  [[nodiscard]] bool is_sample_due() const noexcept { return is_sample_due_; }
  /// It does nothing if another thread is at it.
  void take_sample(const Insight& insight) noexcept;
  [[nodiscard]] Seconds age() const noexcept { return std::chrono::milliseconds(now_ms()); }
  /// Whether it can change by much without a call.
  [[nodiscard]] bool is_worth_watching() const noexcept { return is_worth_watching_; }

  /// From now on, the journal stays as it is but for the next two. A program frees much while it
  /// ends, and a report is about what it had before.
  void freeze(Gap reason = Gap::None) noexcept;
  void note_ending(Ending ending, int status) noexcept;
  void remove_if_small() noexcept;
  /// In a forked child, without its lock. It must not be used afterwards.
  void abandon() const noexcept { file_.abandon(); }

 private:
  [[nodiscard]] std::uint64_t now_ms() const noexcept;
  [[nodiscard]] bool is_frozen() noexcept;
  Charge take_block_locked(std::uintptr_t block) noexcept;
  void count(const Charge& old, const Charge& made) noexcept;

  std::int64_t started_ms_;
  std::optional<PythonStack> python_;  // if the process ends with it, unlike one that embeds it
  std::atomic<bool> is_sample_due_ = true;
  std::atomic<bool> is_worth_watching_ = false;

  Mutex meter_lock_;
  MemoryMeter meter_;

  Mutex lock_;  // guards the rest. It calls only the kernel and the next malloc while it is held
  JournalFile file_;
  SiteFinder sites_;
  SiteCounts counts_{file_};
  LiveBlocks blocks_;
  Regions regions_{file_, counts_};
  std::atomic<bool> is_frozen_ = false;
  bool has_python_run_ = false;
  std::uint64_t sampled_ms_ = 0;
};

}  // namespace tenure::detail::journal
