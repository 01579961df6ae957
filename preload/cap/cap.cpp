#include "preload/cap/cap.hpp"

#include <tenure/base/bytes.hpp>

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/align.hpp"
#include "base/clock.hpp"
#include "swap/give_up.hpp"
#include "swap/own_process.hpp"
#include "swap/residency.hpp"

namespace tenure::preload {
namespace {

constexpr std::size_t kLeastCap = std::size_t{32} << 20;
/// Enough for paging to run at a fair speed.
constexpr std::size_t kAmpleSwappableBytes = std::size_t{256} << 20;

}  // namespace

Cap::Cap(const std::string& setting, std::filesystem::path directory)
    : directory_(std::move(directory)) {
  if (setting == "auto") {
    container_.emplace("");
    return;
  }
  bytes_ = std::min(parse_bytes(setting), detail::kMaxBytes);
  if (bytes_ < kLeastCap) {
    throw std::invalid_argument(
        fmt::format("a cap of {} is too low to page in; give {}MiB or more, with its unit",
                    format_bytes(bytes_), detail::mebibytes(kLeastCap)));
  }
}

std::size_t Cap::bytes() const noexcept { return container_ ? container_->limit_bytes() : bytes_; }

Cap::Standing Cap::measure(const detail::SwapUse& use, std::size_t untouched_bytes) noexcept {
  const detail::ResidentMemory resident = detail::measure_resident_memory();
  const std::size_t taken = resident.bytes + untouched_bytes;
  const std::size_t expected = still_expected(taken - std::min(taken, use.held_bytes));
  if (container_) {
    const auto [spare, unswappable] = container_->report(use, resident.bytes, untouched_bytes);
    return {spare - static_cast<std::ptrdiff_t>(expected), unswappable, resident.mapped_bytes};
  }
  const std::size_t usable = bytes_ - headroom(resident.mapped_bytes);
  return {static_cast<std::ptrdiff_t>(usable) - static_cast<std::ptrdiff_t>(taken + expected),
          taken - std::min(taken, use.held_bytes - use.pinned_bytes), resident.mapped_bytes};
}

/// The rest of the process can grow before it is next measured. Code grows fastest: the first call
/// into a part of a large library can map dozens of mebibytes of it within a millisecond.
std::size_t Cap::headroom(std::size_t mapped_bytes) noexcept {
  constexpr std::size_t kLargestBurst = std::size_t{64} << 20;
  if (mapped_bytes > most_mapped_bytes_) most_mapped_bytes_ = mapped_bytes;
  const std::size_t burst = std::min({most_mapped_bytes_ / 4, kLargestBurst, bytes_ / 8});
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
  const std::size_t least_swappable = std::min(
      use.held_bytes - use.pinned_bytes, detail::Residency::kLeastFrames * detail::kFrameBytes);
  const std::size_t tolerated = container_ ? bytes() : bytes_ + bytes_ / 50;
  return standing.unswappable_bytes + least_swappable > tolerated;
}

void Cap::give_up(const char* reason, std::size_t unswappable_bytes,
                  std::size_t swappable_bytes) const noexcept {
  constexpr std::size_t kStepMebibytes = 50;
  const std::size_t needed = unswappable_bytes + swappable_bytes;
  const std::size_t advised = detail::mebibytes(std::max(needed, bytes()) + needed / 8);
  const std::size_t rounded = (advised + kStepMebibytes - 1) / kStepMebibytes * kStepMebibytes;
  detail::give_up(
      "tenure: ended the process, because {}; {} is {} MiB and what cannot be paged takes {}, so "
      "{} {}MiB or more",
      reason, container_ ? "the container's limit" : "its cap", detail::mebibytes(bytes()),
      detail::mebibytes(unswappable_bytes), container_ ? "raise the limit to" : "use --memory",
      rounded);
}

std::ptrdiff_t Cap::spare_bytes(const detail::SwapUse& use) noexcept {
  const std::ptrdiff_t spare = measure(use, 0).spare_bytes;
  if (!is_suspended_) return spare;
  return std::max(spare, static_cast<std::ptrdiff_t>(kAmpleSwappableBytes + use.pinned_bytes) -
                             static_cast<std::ptrdiff_t>(use.held_bytes));
}

void Cap::note_thrashing(const detail::SwapUse& use, std::size_t needed_bytes) noexcept {
  give_up("it jumps about in more memory than fits, and does little but wait for the disk",
          measure(use, 0).unswappable_bytes, needed_bytes);
}

}  // namespace tenure::preload
