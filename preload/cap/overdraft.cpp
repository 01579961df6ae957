#include "preload/cap/overdraft.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "swap/give_up.hpp"

namespace tenure::preload {
namespace {

constinit std::atomic<bool> has_overdrawn = false;
constinit std::atomic<std::size_t> most_unswappable = 0;
constinit std::atomic<std::size_t> most_live = 0;

constinit detail::Mutex judging;  // guards these
constinit bool was_impossible = false;
constinit detail::Seconds overdrawn_at{};
constinit detail::Seconds grown_at{};
constinit std::size_t grown_to = 0;

}  // namespace

void judge_overdraft(const Condition& now, detail::Seconds time) noexcept {
  constexpr detail::Seconds kLongest{20};
  constexpr detail::Seconds kLongestWithoutGrowth{3};
  constexpr std::size_t kMostExcess = std::size_t{2} << 30;
  const std::unique_lock guard(judging, std::try_to_lock);
  if (!guard) return;
  if (!has_overdrawn) {
    const bool is_impossible = process_cap->is_impossible(now.standing, now.use);
    if (!is_impossible || !std::exchange(was_impossible, true)) overdrawn_at = time;
    was_impossible = is_impossible;
    // The other processes of a container need a moment to find that they can page.
    const detail::Seconds doubt(process_cap->container() != nullptr ? 1 : 0);
    if (!is_impossible || time - overdrawn_at < doubt) return;
  }

  const std::size_t unswappable = now.standing.unswappable_bytes;
  most_unswappable = std::max(most_unswappable.load(), unswappable);
  most_live = std::max(most_live.load(), now.use.live_bytes);
  if (!has_overdrawn.exchange(true)) {
    process_cap->suspend();
    detail::complain(
        "tenure: {} MiB cannot be paged, which is too much for a cap of {} MiB; the process will "
        "be ended in some seconds, once it has shown how much it needs",
        detail::mebibytes(unswappable), detail::mebibytes(process_cap->bytes()));
  }
  if (unswappable > grown_to + grown_to / 50) {
    grown_to = unswappable;
    grown_at = time;
  }
  if (time - grown_at > kLongestWithoutGrowth || time - overdrawn_at > kLongest ||
      unswappable > process_cap->bytes() + kMostExcess) {
    end_overdraft();
  }
}

bool is_overdrawn() noexcept { return has_overdrawn; }

void end_overdraft() noexcept {
  // With an eighth of its blocks in RAM, a training loop still runs at about half its speed.
  constexpr std::size_t kLeastSwappable = std::size_t{128} << 20;
  const std::size_t live = most_live;
  process_cap->give_up("too much of it cannot be paged", most_unswappable,
                       std::max(live / 8, std::min(live, kLeastSwappable)));
}

}  // namespace tenure::preload
