#pragma once

#include <tenure/base/duration.hpp>

#include <algorithm>
#include <cstddef>
#include <optional>

#include "limit/tuning.hpp"

namespace tenure::detail {

/// Decides when to tell the user, once, that a cap cannot be kept. It is told the time.
///
/// A cap is usually passed on the way up, while the program is still loading, so its size at that
/// moment says little about the cap that it needs. The note therefore waits until it has stopped
/// growing. A container's limit is different: the kernel may be about to kill the program.
class Overdraft {
 public:
  struct Needs {
    std::size_t unpageable_bytes = 0;
    std::size_t live_bytes = 0;  ///< that could be paged
    bool is_stuck = false;       ///< nothing can be paged out
  };

  explicit Overdraft(bool is_of_container) noexcept : is_of_container_(is_of_container) {}

  /// Returns the most that has been needed, if the note is due now.
  [[nodiscard]] std::optional<Needs> observe(bool is_impossible, Needs needs,
                                             Seconds now) noexcept {
    // The other processes of a container need a moment to find that they can page.
    const Seconds doubt = is_of_container_ ? limit_tuning::kLately : Seconds();
    if (!is_impossible) impossible_since_.reset();
    if (is_impossible && !impossible_since_) impossible_since_ = now;
    is_on_ = is_impossible && now - *impossible_since_ >= doubt;
    if (is_on_ && !began_at_) began_at_ = now;
    if (!began_at_) return std::nullopt;

    most_ = {std::max(most_.unpageable_bytes, needs.unpageable_bytes),
             std::max(most_.live_bytes, needs.live_bytes), most_.is_stuck || needs.is_stuck};
    if (needs.unpageable_bytes > grown_to_ + limit_tuning::kTolerance.of(grown_to_)) {
      grown_to_ = needs.unpageable_bytes;
      grown_at_ = now;
    }
    const bool is_due = is_of_container_ ||
                        now - grown_at_ > limit_tuning::kLongestPauseInLoading ||
                        now - *began_at_ > limit_tuning::kLongestWaitForNote;
    return is_due ? take_note() : std::nullopt;
  }

  /// The same at once, for a process that is ending.
  [[nodiscard]] std::optional<Needs> take_note() noexcept {
    if (!began_at_ || is_told_) return std::nullopt;
    is_told_ = true;
    return most_;
  }

  /// Whether the cap cannot be kept now.
  [[nodiscard]] bool is_on() const noexcept { return is_on_; }
  [[nodiscard]] bool has_happened() const noexcept { return began_at_.has_value(); }

 private:
  bool is_of_container_;
  bool is_on_ = false;
  bool is_told_ = false;
  std::optional<Seconds> impossible_since_;
  std::optional<Seconds> began_at_;
  Needs most_;
  std::size_t grown_to_ = 0;
  Seconds grown_at_{};
};

}  // namespace tenure::detail
