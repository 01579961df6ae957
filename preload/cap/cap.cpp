#include "preload/cap/cap.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "base/align.hpp"
#include "base/clock.hpp"
#include "device/memory_cgroup.hpp"
#include "preload/cap/unseen_access.hpp"
#include "swap/give_up.hpp"
#include "swap/own_process.hpp"
#include "swap/residency.hpp"

namespace tenure::preload {
namespace {

constexpr std::size_t kLeastCap = std::size_t{32} << 20;
/// Enough for paging to run at a fair speed.
constexpr std::size_t kAmpleSwappableBytes = std::size_t{256} << 20;

std::size_t excess(std::size_t bytes, std::size_t taken) noexcept {
  return bytes - std::min(bytes, taken);
}

std::ptrdiff_t with_sign(std::size_t bytes) noexcept { return static_cast<std::ptrdiff_t>(bytes); }

std::size_t parse_cap(const std::string& size) {
  const std::size_t bytes = std::min(parse_bytes(size), detail::kMaxBytes);
  if (bytes >= kLeastCap) return bytes;
  throw std::invalid_argument(
      fmt::format("a cap of {} is too low to page in; give {}MiB or more, with its unit",
                  format_bytes(bytes), detail::mebibytes(kLeastCap)));
}

/// The private memory that could be paged out now.
std::size_t swappable_bytes(const detail::SwapUse& use) noexcept {
  return use.is_stuck ? 0 : excess(use.held_bytes, use.held_in_file_bytes + use.pinned_bytes);
}

}  // namespace

Cap::Cap(const std::string& setting, std::filesystem::path directory)
    : directory_(std::move(directory)) {
  if (setting != "auto") {
    bytes_ = parse_cap(setting);
    const detail::MemoryCgroup cgroup("");
    if (const auto tightest = cgroup.tightest())
      container_bytes_ = detail::ContainerShare::usable_part_of(tightest->limit_bytes);
    if (bytes_ < container_bytes_) return;
  }
  container_.emplace("");
  overdraft_ = detail::Overdraft(/*is_of_container=*/true);
}

std::size_t Cap::bytes() const noexcept { return container_ ? container_->limit_bytes() : bytes_; }

Cap::Standing Cap::measure(const detail::SwapUse& use, std::size_t untouched_bytes) noexcept {
  assert(use.held_in_file_bytes <= use.held_bytes && use.live_in_file_bytes <= use.live_bytes);
  const detail::OwnMemory own = detail::measure_own_memory();
  const std::size_t held = use.held_bytes - use.held_in_file_bytes;
  const std::size_t taken = own.anonymous_bytes + own.shared_bytes + untouched_bytes;
  const std::size_t libraries =
      container_ && !has_handed_over_ ? 0 : std::min(own.file_bytes, most_library_bytes_.load());
  const std::size_t beside =
      still_expected(excess(taken, held)) + libraries + use.held_in_file_bytes;
  if (!container_) {
    return {with_sign(bytes_ - headroom(libraries)) - with_sign(taken + beside),
            excess(taken, swappable_bytes(use)), libraries};
  }
  // The others are not told of files' pages, which they most likely share with this process.
  const detail::SwapUse private_use{.held_bytes = held,
                                    .pinned_bytes = held - swappable_bytes(use),
                                    .live_bytes = use.live_bytes - use.live_in_file_bytes};
  const auto [spare, unswappable] =
      container_->report(private_use, own.anonymous_bytes, untouched_bytes);
  return {spare - with_sign(beside), unswappable, libraries};
}

/// The rest of the process can grow before it is next measured. Code grows fastest: the first call
/// into a part of a large library can map dozens of mebibytes of it within a millisecond.
std::size_t Cap::headroom(std::size_t library_bytes) noexcept {
  constexpr std::size_t kLargestBurst = std::size_t{64} << 20;
  if (library_bytes > peak_library_bytes_) peak_library_bytes_ = library_bytes;
  const std::size_t burst = std::min({peak_library_bytes_ / 4, kLargestBurst, bytes_ / 8});
  const std::size_t tolerated = bytes_ / 40;
  // The kernel's count lags by up to 64 pages for each thread or core, which shows with large ones.
  const std::size_t uncounted = 128 * detail::kernel_page_bytes();
  return std::max(
      {burst - std::min(burst, tolerated), bytes_ / 128, detail::kFrameBytes, uncounted});
}

/// A larger mapping is most likely a reservation, or a file that is read bit by bit.
void Cap::expect(std::size_t bytes) noexcept {
  if (bytes <= this->bytes() / 4) newly_expected_bytes_ += bytes;
}

std::size_t Cap::still_expected(std::size_t other_bytes) noexcept {
  constexpr detail::Seconds kTimeToFill{0.25};
  if (newly_expected_bytes_ == 0 && expected_other_bytes_ == 0) return 0;
  const detail::Seconds now = detail::read_clock(CLOCK_MONOTONIC);
  if (const std::size_t added = newly_expected_bytes_.exchange(0)) {
    expected_other_bytes_ = std::max(expected_other_bytes_.load(), other_bytes + added);
    expected_until_ = now + kTimeToFill;
  }
  if (now > expected_until_.load()) expected_other_bytes_ = 0;
  const std::size_t expected = expected_other_bytes_;
  return std::min(expected - std::min(expected, other_bytes), bytes() / 4);
}

bool Cap::is_impossible(const Standing& standing, const detail::SwapUse& use) const noexcept {
  const std::size_t least_swappable =
      std::min(swappable_bytes(use), detail::Residency::kLeastFrames * detail::kFrameBytes);
  const std::size_t tolerated = container_ ? bytes() : bytes_ + bytes_ / 50;
  // A container never passes its limit, so it must be told before that.
  return standing.unswappable_bytes + least_swappable >
         (container_ && use.is_stuck ? detail::ContainerShare::usable_part_of(tolerated)
                                     : tolerated);
}

void Cap::judge(const Standing& standing, const detail::SwapUse& use,
                detail::Seconds now) noexcept {
  const std::lock_guard guard(judging_);
  const detail::Overdraft::Needs needs{
      .unswappable_bytes = standing.unswappable_bytes,
      .live_bytes = use.is_stuck ? 0 : use.live_bytes - use.live_in_file_bytes,
      .is_stuck = use.is_stuck};
  const auto due = overdraft_.observe(is_impossible(standing, use), needs, now);
  is_overdrawn_ = overdraft_.is_on();
  was_overdrawn_ = overdraft_.has_happened();
  if (due) tell(*due);
}

void Cap::tell_of_overdraft() noexcept {
  const std::lock_guard guard(judging_);
  if (const auto due = overdraft_.take_note()) tell(*due);
}

void Cap::tell(const detail::Overdraft::Needs& needs) noexcept {
  if (container_ && !container_->claim_note()) return;
  // With an eighth of its blocks in RAM, a training loop still runs at about half its speed.
  constexpr std::size_t kLeastSwappable = std::size_t{128} << 20;
  const std::size_t swappable =
      std::max(needs.live_bytes / 8, std::min(needs.live_bytes, kLeastSwappable));
  std::array<char, 64> too_much{};
  std::snprintf(too_much.data(), too_much.size(), "%zu MiB cannot be paged",
                detail::mebibytes(needs.unswappable_bytes));
  const std::string_view obstacle(obstacle_.data(), obstacle_length_);
  advise(container_ ? "may be killed at" : "goes on above",
         needs.is_stuck && !obstacle.empty() ? obstacle : too_much.data(),
         needs.unswappable_bytes + swappable);
}

void Cap::advise(const char* outcome, std::string_view cause,
                 std::size_t needed_bytes) const noexcept {
  constexpr std::size_t kStepMebibytes = 50;
  // The code that is in use needs room too, which is a small part of what has been loaded.
  const std::size_t needed = needed_bytes + peak_library_bytes_ / 4;
  const std::size_t advised = detail::mebibytes(std::max(needed, bytes()) + needed / 8);
  const bool has_remedy = cause.find("; ") != std::string_view::npos;
  detail::complain(
      "tenure: {} {} {} of {} MiB, because {}{} {} {}MiB or more", program_invocation_short_name,
      outcome, container_ ? "the container's limit" : "its cap", detail::mebibytes(bytes()), cause,
      has_remedy ? ", or" : ";", container_ ? "raise the limit to" : "use --memory",
      (advised + kStepMebibytes - 1) / kStepMebibytes * kStepMebibytes);
}

void Cap::note_obstacle(std::string_view reason) noexcept {
  if (!has_obstacle_.exchange(true))
    obstacle_length_ = reason.copy(obstacle_.data(), obstacle_.size());
}

/// A size that cannot be kept anyway is no reason to thrash, as far as the container has room.
std::ptrdiff_t Cap::spare_bytes(const detail::SwapUse& use) noexcept {
  const Standing standing = measure(use, 0);
  if (!is_overdrawn_ || container_ || use.is_stuck) return standing.spare_bytes;
  const std::size_t granted =
      std::min(kAmpleSwappableBytes, excess(container_bytes_, standing.unswappable_bytes) / 2);
  return std::max(standing.spare_bytes,
                  with_sign(granted + use.pinned_bytes) - with_sign(use.held_bytes));
}

bool Cap::may_page() noexcept {
  const char* const reason = find_unseen_access(Search::IfMappingsHaveChanged);
  if (reason != nullptr) note_obstacle(reason);
  return reason == nullptr;
}

void Cap::note_thrashing(const detail::SwapUse& use, std::size_t needed_bytes) noexcept {
  if (has_told_of_thrashing_.exchange(true) || (container_ && !container_->claim_note())) return;
  advise("goes on very slowly under",
         "it jumps about in more memory than fits, and does little but wait for the disk",
         measure(use, 0).unswappable_bytes + needed_bytes);
}

void Cap::note_failing_disk(const char* directory, int error) noexcept {
  decltype(obstacle_) reason{};
  std::snprintf(reason.data(), reason.size(), "it cannot page out to '%.160s' (%s); %s", directory,
                std::strerror(error), detail::remedy_for(error));
  note_obstacle(reason.data());
}

}  // namespace tenure::preload
