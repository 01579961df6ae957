#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tenure::detail {

/// Tells a program that thrashes from one that is merely slow. It is told the time.
///
/// A program that streams through more than fits waits for the disk too, but it uses what it gets.
/// One that thrashes waits nearly all the time, spends on each frame far less than it would take to
/// read through it, and comes back to the same frames again and again. None of that depends on the
/// speed of the disk.
class ThrashMeter {
 public:
  static constexpr Seconds kPatience{30};

  /// `last_episode` is the frame's own, and starts at 0.
  void note_read(std::uint32_t& last_episode) noexcept {
    ++window_.reads;
    ++reads_;
    if (last_episode != episode_) ++frames_;
    last_episode = episode_;
  }

  /// A thread has computed for so long since its last wait, and has now waited. Returns whether the
  /// program has been thrashing for longer than the patience.
  [[nodiscard]] bool note_wait(Seconds now, Seconds computed, Seconds waited) noexcept {
    constexpr Seconds kWindow{1};
    constexpr Seconds kLeastUseOfAFrame{50e-6};  // reading all of one takes about 200
    constexpr std::size_t kLeastReadsOfEach = 4;
    window_.computed += computed;
    window_.waited += waited;
    const Seconds length = now - window_.start;
    if (length < kWindow) return false;
    const bool is_thrashing =
        window_.waited > 0.7 * length &&
        window_.computed < static_cast<double>(window_.reads) * kLeastUseOfAFrame;
    window_ = {.start = now};
    // One better second is no recovery, and a long one may be a process that was stopped.
    duration_ += is_thrashing ? std::min(length, 2 * kWindow) : -2 * length;
    if (duration_ <= Seconds(0)) {
      ++episode_;
      duration_ = {};
      reads_ = frames_ = 0;
    }
    return duration_ > kPatience && reads_ > kLeastReadsOfEach * frames_;
  }

  /// How many different frames it has read while thrashing.
  [[nodiscard]] std::size_t frames() const noexcept { return frames_; }

 private:
  struct Window {
    Seconds start{};
    Seconds computed{};
    Seconds waited{};
    std::size_t reads = 0;
  };

  Window window_;
  std::uint32_t episode_ = 1;
  Seconds duration_{};
  std::size_t reads_ = 0;
  std::size_t frames_ = 0;
};

}  // namespace tenure::detail
