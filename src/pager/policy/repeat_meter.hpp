#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "pager/policy/event_log.hpp"
#include "pager/policy/tuning.hpp"

namespace tenure::detail {

/// Tells whether a program that is paging has earned frames: it must be reading its memory back
/// while it allocates large blocks in an order that it has been through before.
class RepeatMeter {
 public:
  /// Any thread may call it. Threads that meet here merely blur the count.
  void note_birth(Site site) noexcept {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    const std::uint64_t recent = recent_sites_.load(kRelaxed);
    std::atomic<Site>& successor = successors_[(recent << 16) * 0x9E37'79B9'7F4A'7C15 >> 52];
    (successor.exchange(site, kRelaxed) == site ? repeated_ : novel_).fetch_add(1, kRelaxed);
    recent_sites_.store(recent << 16 | site, kRelaxed);
  }

  /// Takes what has been read back since the last call, from one thread. Returns whether
  /// `proof_bytes` in a row have been read in that way.
  [[nodiscard]] bool is_earned(std::size_t read_bytes, std::size_t proof_bytes) noexcept {
    if (judged_bytes_ == 0) repeated_ = novel_ = 0;
    judged_bytes_ += read_bytes;
    const std::size_t births = repeated_ + novel_;
    const bool is_too_quiet = judged_bytes_ > std::max(births, frame_tuning::kLeastBirths) *
                                                  frame_tuning::kMostBytesPerBirth;
    if (!is_too_quiet && (births < frame_tuning::kLeastBirths || judged_bytes_ < proof_bytes))
      return false;
    judged_bytes_ = 0;
    return !is_too_quiet && repeated_ >= frame_tuning::kRepeatsForEachNovelty * novel_;
  }

 private:
  std::atomic<std::uint64_t> recent_sites_ = 0;
  std::array<std::atomic<Site>, 1 << 12> successors_{};  // by the three sites before
  std::atomic<std::size_t> repeated_ = 0;
  std::atomic<std::size_t> novel_ = 0;
  std::size_t judged_bytes_ = 0;
};

}  // namespace tenure::detail
