#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "device/memory_cgroup.hpp"
#include "swap/cgroup_segment.hpp"
#include "swap/swap_limit.hpp"

namespace tenure::detail {

/// This process's share of its cgroup's memory limit.
///
/// The capped processes of a cgroup each write their private memory into one shared table, and read
/// the others' before they take more, so two never count on the same room. What the cgroup uses
/// beyond the table's sum counts as taken, and so shared memory counts once. The room that is left
/// is divided equally among those who need it, and a process that needs less than its part leaves
/// the rest to the others.
class ContainerShare {
 public:
  struct Standing {
    /// As `SwapLimit` has it.
    std::ptrdiff_t spare_bytes;
    /// Of the whole cgroup.
    std::size_t unswappable_bytes;
  };

  /// The kernel needs some of the limit for page tables and the page cache, and a process that does
  /// not report can grow between two looks at the cgroup.
  static constexpr std::size_t usable_part_of(std::size_t limit) noexcept {
    return limit - limit / 20;
  }

  /// `root` is as for MemoryCgroup. Throws std::bad_alloc.
  explicit ContainerShare(std::string_view root);
  ContainerShare(const ContainerShare&) = delete;
  ContainerShare& operator=(const ContainerShare&) = delete;
  ~ContainerShare();

  /// 0 if the cgroup had none when this was made.
  [[nodiscard]] std::size_t limit_bytes() const noexcept;

  /// Reports this process, which has `resident_bytes` of private memory and may touch
  /// `promised_bytes` more at any time. `use` counts what is promised as held. It makes no system
  /// call.
  [[nodiscard]] Standing report(const SwapUse& use, std::size_t resident_bytes,
                                std::size_t promised_bytes) noexcept;

  /// Reads the cgroup's limit and usage again, and strikes out processes that have ended. It does
  /// nothing if any process has done so within `most_age`.
  void refresh(std::chrono::milliseconds most_age = std::chrono::milliseconds(4)) noexcept;

  /// True for one process only, which is to tell the user that the limit is too low.
  [[nodiscard]] bool claim_note() noexcept;

  /// Call in a forked child. What it shares with its parent is counted as the parent's.
  void start_child(std::size_t resident_bytes, std::size_t held_bytes) noexcept;

 private:
  using Bytes = std::atomic<std::size_t>;

  struct Entry {
    std::atomic<pid_t> process;
    Bytes resident;
    Bytes promised;
    Bytes swappable;
    Bytes wanted;
  };

  struct Table {
    Bytes limit;
    Bytes unlisted;
    std::atomic<std::int64_t> refreshed_at_ms;
    std::atomic<bool> has_had_note;
    std::atomic<std::size_t> used_entries;
    std::array<Entry, 4096> entries;
  };

  void join() noexcept;
  Standing exchange_figures(const SwapUse& use, std::size_t resident_bytes,
                            std::size_t promised_bytes) noexcept;
  void note_usage(const MemoryCgroup::Tightest& cgroup) noexcept;
  void review(Entry& entry) const noexcept;
  [[nodiscard]] std::size_t fair_part(std::size_t room) const noexcept;
  template <class Visit>
  void for_each_entry(Visit visit) const;

  std::string root_;
  std::optional<CgroupSegment> segment_;
  Table* table_ = nullptr;
  Entry unlisted_entry_{};  // if the table is full
  std::atomic<Entry*> own_ = &unlisted_entry_;
  pid_t process_ = 0;
  Bytes inherited_resident_ = 0;
  Bytes inherited_held_ = 0;
};

}  // namespace tenure::detail
