#include "limit/notices.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/fatal.hpp"
#include "os/give_up.hpp"

namespace tenure::detail {
namespace {

constexpr int kRateColumns = 48;

/// Writes over the end of the cursor's line, and leaves the cursor where it was.
void write_in_margin(const char* text) noexcept {
  winsize window{};
  if (tcgetpgrp(STDERR_FILENO) != getpgrp() || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
    return;
  constexpr int kUsualColumns = 80;
  const int columns = window.ws_col != 0 ? window.ws_col : kUsualColumns;
  if (columns <= kRateColumns) return;
  std::array<char, 128> line{};
  const int length = std::snprintf(line.data(), line.size(), "\0337\033[%dG%*.*s\0338",
                                   columns - kRateColumns, kRateColumns, kRateColumns, text);
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), length);
}

}  // namespace

const char* Notices::name_of_limit() const noexcept {
  return limit_.is_of_container() ? "the container's limit" : "its cap";
}

void Notices::say_paging_starts(const char* directory) noexcept {
  if (is_quiet_ || !limit_.ledger().claim(JobLedger::Note::Paging)) return;
  complain("tenure: {} is near {} of {} MiB, and pages to {}", program_invocation_short_name,
           name_of_limit(), mebibytes(limit_.bytes()), directory);
}

void Notices::say_guard_is_missing(bool is_traced) noexcept {
  if (!limit_.ledger().claim(JobLedger::Note::NoGuard)) return;
  complain("tenure: {} {}", program_invocation_short_name,
           is_traced ? "is not paged while a debugger is attached to it"
                     : "may not pause its threads with ptrace, so only its large blocks are paged");
}

void Notices::show_rate(Seconds now) noexcept {
  constexpr Seconds kPeriod{1};
  if (is_quiet_ || now - rate_taken_at_ < kPeriod) return;
  const Seconds elapsed = now - std::exchange(rate_taken_at_, now);
  const JobLedger::Traffic traffic = limit_.ledger().traffic();
  const JobLedger::Traffic before = std::exchange(traffic_then_, traffic);
  const auto rate = [&](std::size_t bytes) {
    return static_cast<double>(bytes) / (1 << 20) / elapsed.count();
  };
  const double read = rate(traffic.read_bytes - before.read_bytes);
  const double written = rate(traffic.written_bytes - before.written_bytes);
  if (read + written < 1 || elapsed > 4 * kPeriod) return clear_rate();
  if (!limit_.ledger().claim_terminal(now)) return;
  std::array<char, 96> text{};
  std::snprintf(text.data(), text.size(), "tenure: paging %.0f MiB/s in, %.0f MiB/s out", read,
                written);
  write_in_margin(text.data());
  is_rate_shown_ = true;
}

void Notices::clear_rate() noexcept {
  if (std::exchange(is_rate_shown_, false)) write_in_margin("");
}

void Notices::note_obstacle(std::string_view reason) noexcept {
  if (!has_obstacle_.exchange(true))
    obstacle_length_ = reason.copy(obstacle_.data(), obstacle_.size());
}

void Notices::note_failing_disk(const char* directory, int error) noexcept {
  decltype(obstacle_) reason{};
  std::snprintf(reason.data(), reason.size(), "it cannot page out to '%.160s' (%s); %s", directory,
                std::strerror(error), remedy_for(error));
  note_obstacle(reason.data());
  // It pages only when the container is nearly full, so the kill may be milliseconds away.
  if (limit_.is_of_container() && limit_.ledger().claim(JobLedger::Note::Overdraft)) {
    complain("tenure: {} may be killed at {} of {} MiB, because {}", program_invocation_short_name,
             name_of_limit(), mebibytes(limit_.bytes()), reason.data());
  }
}

void Notices::judge(bool is_impossible, const Overdraft::Needs& needs, Seconds now) noexcept {
  const auto due = overdraft_.observe(is_impossible, needs, now);
  was_overdrawn_ = overdraft_.has_happened();
  if (due) tell(*due);
}

void Notices::finish() noexcept {
  clear_rate();
  if (const auto due = overdraft_.take_note()) tell(*due);
}

void Notices::tell(const Overdraft::Needs& needs) noexcept {
  if (!limit_.ledger().claim(JobLedger::Note::Overdraft)) return;
  // With an eighth of its memory in RAM, a training loop still runs at about half its speed.
  constexpr std::size_t kLeastPageable = std::size_t{128} << 20;
  constexpr std::size_t kStepMebibytes = 50;
  const std::size_t needed =
      needs.unpageable_bytes +
      std::max(needs.live_bytes / 8, std::min(needs.live_bytes, kLeastPageable));
  const std::size_t advised = mebibytes(std::max(needed, limit_.bytes()) + needed / 8);

  std::array<char, 160> too_much{};
  std::snprintf(too_much.data(), too_much.size(), "%zu MiB cannot be paged%s%s",
                mebibytes(needs.unpageable_bytes), explanation_.load(),
                needs.unpageable_bytes < limit_.bytes() ? ", which leaves too little" : "");
  const std::string_view obstacle(obstacle_.data(), obstacle_length_);
  const std::string_view cause = needs.is_stuck && !obstacle.empty() ? obstacle : too_much.data();
  const bool has_remedy = cause.find("; ") != std::string_view::npos;
  const bool is_fatal = limit_.is_of_container();
  complain("tenure: {} {} {} of {} MiB, because {}{} {} {}MiB or more",
           program_invocation_short_name, is_fatal ? "may be killed at" : "goes on above",
           name_of_limit(), mebibytes(limit_.bytes()), cause, has_remedy ? ", or" : ";",
           is_fatal ? "raise the limit to" : "use --memory",
           (advised + kStepMebibytes - 1) / kStepMebibytes * kStepMebibytes);
}

}  // namespace tenure::detail
