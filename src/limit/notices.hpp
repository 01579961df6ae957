#pragma once

#include <tenure/base/duration.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

#include "limit/memory_limit.hpp"
#include "limit/overdraft.hpp"

namespace tenure::detail {

/// What a job under a limit tells its user, on standard error. Each line is said once for all its
/// processes. Nothing here allocates. One thread at a time, except as noted.
class Notices {
 public:
  /// `is_quiet` leaves out all but the warnings.
  Notices(MemoryLimit& limit, bool is_quiet) noexcept
      : limit_(limit), is_quiet_(is_quiet), overdraft_(limit.is_of_container()) {}

  void say_paging_starts(const char* directory) noexcept;
  void say_guard_is_missing(bool is_traced) noexcept;

  /// Shows the job's rate at the end of the terminal's line while there is one, and then clears it.
  void show_rate(Seconds now) noexcept;
  void clear_rate() noexcept;

  /// Keeps the first reason why nothing can be paged out, in case that comes to matter. It follows
  /// "because", and may end with a semicolon and a remedy. Any thread may call it.
  void note_obstacle(std::string_view reason) noexcept;
  /// A literal, which goes after "cannot be paged" in the note.
  void explain_unpageable(const char* words) noexcept { explanation_ = words; }
  void note_failing_disk(const char* directory, int error) noexcept;

  /// Call after all that can be given up has been. It tells the user if that was not enough.
  void judge(bool is_impossible, const Overdraft::Needs& needs, Seconds now) noexcept;
  /// Call at exit, in case that note is still waiting.
  void finish() noexcept;
  /// Any thread may call it.
  [[nodiscard]] bool was_overdrawn() const noexcept { return was_overdrawn_; }

 private:
  void tell(const Overdraft::Needs& needs) noexcept;
  [[nodiscard]] const char* name_of_limit() const noexcept;

  MemoryLimit& limit_;
  bool is_quiet_;
  Overdraft overdraft_;
  std::atomic<bool> was_overdrawn_ = false;

  std::atomic<const char*> explanation_ = "";
  std::atomic<bool> has_obstacle_ = false;
  std::array<char, 320> obstacle_{};
  std::atomic<std::size_t> obstacle_length_ = 0;  // set once the text is whole

  Seconds rate_taken_at_{};
  JobLedger::Traffic traffic_then_;
  bool is_rate_shown_ = false;
};

}  // namespace tenure::detail
