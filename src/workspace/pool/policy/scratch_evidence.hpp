#pragma once

// A sparse block that lies on warm frames keeps them from everything else for as long as it lives.
// These two say whether the blocks of a size class are brief enough for that to be harmless.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "workspace/common/observation.hpp"

namespace tenure::detail {

/// What has happened since a sparse block was placed.
class SparseLife {
 public:
  SparseLife(std::uintptr_t block, Seconds now, std::size_t busy_bytes) noexcept
      : block_(block), start_(now), first_busy_(busy_bytes), most_busy_(busy_bytes) {}

  void note_busy(std::size_t bytes) noexcept { most_busy_ = std::max(most_busy_, bytes); }
  /// What the rest of the process holds.
  void note_other(std::ptrdiff_t bytes) noexcept {
    if (!first_other_) first_other_ = bytes;
    other_growth_ = std::max(other_growth_, bytes - *first_other_);
  }

  [[nodiscard]] std::uintptr_t block() const noexcept { return block_; }
  [[nodiscard]] Seconds start() const noexcept { return start_; }
  /// The most by which the pool and the rest of the process can have grown.
  [[nodiscard]] std::size_t growth() const noexcept {
    return most_busy_ - first_busy_ + static_cast<std::size_t>(other_growth_);
  }

 private:
  std::uintptr_t block_;
  Seconds start_;
  std::size_t first_busy_;
  std::size_t most_busy_;
  std::optional<std::ptrdiff_t> first_other_;
  std::ptrdiff_t other_growth_ = 0;
};

/// Counts the brief blocks in a row. A run convinces once it is over twice as long as any that was
/// broken, so a loop that mixes brief blocks with lasting ones is misjudged only once.
class BriefRun {
 public:
  void note(bool was_brief) noexcept {
    if (!was_brief) longest_broken_ = std::max(longest_broken_, length_);
    length_ = was_brief ? length_ + 1 : 0;
  }

  [[nodiscard]] bool convinces() const noexcept { return length_ > 2 * longest_broken_ + 1; }

 private:
  std::uint32_t length_ = 0;
  std::uint32_t longest_broken_ = 0;
};

}  // namespace tenure::detail
