#pragma once

#include <array>
#include <cstddef>

#include "workspace/pool/policy/tuning.hpp"

namespace tenure::detail {

/// Learns from refaults how much memory is worth keeping for longer than usual, and for how long.
///
/// A *comeback* takes pages from the system again that were released for their age. One comeback
/// may be chance, so the backoff covers only what two in a row have in common.
class RefaultBackoff {
 public:
  /// The terms of a comeback, or of what has been learnt.
  struct Terms {
    Seconds wait{};        ///< from when the pages were last needed
    Seconds rest{};        ///< the longest that the process did nothing meanwhile
    std::size_t rise = 0;  ///< of the busy bytes, from when the pages were released
  };

  void note_release(std::size_t bytes, std::size_t busy_bytes, Seconds last_needed) noexcept;
  /// `bytes` are taken from the system, which brings the busy ones to `busy_bytes`.
  void note_commit(std::size_t bytes, std::size_t busy_bytes, Seconds now) noexcept;
  void note_rest(Seconds length) noexcept;
  /// Forgets old releases and, if even the last was never regretted, all that it has learnt.
  void age(Seconds now) noexcept;

  [[nodiscard]] const Terms& learnt() const noexcept { return learnt_; }

 private:
  struct Release {
    std::size_t bytes;
    std::size_t busy_bytes;
    Seconds last_needed;
  };

  std::array<Release, 16> releases_{};  // a stack, of those that are not regretted yet
  std::size_t release_count_ = 0;
  Seconds longest_rest_{};  // since the last comeback began
  Seconds last_regret_{};
  Terms running_;  // the comeback that no release has ended yet
  Terms previous_;
  Terms learnt_;
};

}  // namespace tenure::detail
