#pragma once

#include <tenure/base/duration.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "limit/cgroup_meter.hpp"
#include "limit/job_ledger.hpp"
#include "os/process_status.hpp"
#include "store/file_store.hpp"

namespace tenure::detail {

/// How much memory a job may have, and how much it has: under a size that the user gave, or under
/// its container's limit.
///
/// A container's own figures are the truth, and its caches count as free. A size counts private and
/// shared memory, and the mapped pages of libraries, of private and writable files, and of stores.
class MemoryLimit final : public DiskQuota {
 public:
  struct Settings {
    std::size_t bytes = 0;  ///< 0 for the container's limit, for which a size near it stands too
    std::size_t disk_bytes = SIZE_MAX;
    std::uint64_t job = 0;      ///< the processes under one size have the same
    std::string_view root;      ///< as for MemoryCgroup
    bool is_unlimited = false;  ///< for a job that only shares
  };

  /// What the kernel's figures for a process do not tell apart.
  struct Corrections {
    std::size_t inherited_bytes = 0;  ///< anonymous, and counted by a forked relative
    std::size_t data_bytes = 0;       ///< of files that do not count
    std::size_t library_bytes = SIZE_MAX;
    std::size_t immovable_bytes = 0;
  };

  struct MemoryStatus {
    std::size_t ceiling = 0;  ///< that must not be passed
    std::size_t used = 0;
    std::size_t pageable = 0;  ///< by this process
    JobLedger::Others others;

    [[nodiscard]] std::size_t unpageable() const noexcept {
      return used - std::min(used, pageable + others.figures.pageable_bytes);
    }
  };

  /// Throws std::bad_alloc.
  explicit MemoryLimit(const Settings& settings);

  /// 0 if it is the container's, and there is none.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] bool is_unlimited() const noexcept { return bytes_ == SIZE_MAX; }
  [[nodiscard]] bool is_of_container() const noexcept { return is_of_container_; }
  /// Whether the kernel says what is used, and takes clean pages back by itself. A container that
  /// shows its limit alone is counted as a size is.
  [[nodiscard]] bool is_kept_by_kernel() const noexcept { return cgroup_.has_value(); }
  [[nodiscard]] JobLedger& ledger() noexcept { return *ledger_; }

  /// Tells the other processes of this one. One thread at a time, with all signals blocked.
  [[nodiscard]] MemoryStatus measure(const ProcessStatus& status, const Corrections& corrections,
                                     Seconds now) noexcept;
  /// The last measurement, moved on by what this process and, under a size, the others have grown
  /// since. Any thread, and a signal handler, may call it.
  [[nodiscard]] MemoryStatus estimate(const ProcessStatus& status, Seconds now) const noexcept;

  /// Whether the container has processes without a cap, other than a shell or an init that has
  /// started this one. As for `measure`.
  [[nodiscard]] bool has_neighbours() noexcept;

  /// The process has mapped so much of the job's copies itself, answers for so much, and may still
  /// map so much of its parent's. Any thread may call it.
  void note_copies(std::size_t mapped_bytes, std::size_t charged_bytes,
                   std::size_t inherited_bytes) noexcept {
    copies_inherited_ = std::min(copies_inherited_.load(), inherited_bytes);
    copies_mapped_ = mapped_bytes + copies_inherited_, copies_charged_ = charged_bytes;
  }

  void open_files() noexcept;
  void start_child() noexcept;

  bool allows(std::size_t stored_bytes, std::size_t more_bytes) noexcept override;

 private:
  [[nodiscard]] std::size_t ceiling() const noexcept;

  std::atomic<std::size_t> bytes_;
  std::size_t disk_bytes_;
  bool is_of_container_ = false;
  std::optional<CgroupMeter> cgroup_;
  std::optional<JobLedger> ledger_;
  Seconds limit_read_at_{};
  std::atomic<std::size_t> copies_mapped_ = 0;
  std::atomic<std::size_t> copies_charged_ = 0;
  std::atomic<std::size_t> copies_inherited_ = 0;

  // Of the last measurement.
  std::atomic<std::ptrdiff_t> used_beside_private_ = 0;
  std::atomic<std::ptrdiff_t> pageable_beside_anonymous_ = 0;
};

}  // namespace tenure::detail
