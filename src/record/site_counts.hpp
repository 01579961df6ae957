#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "record/journal_file.hpp"
#include "record/live_blocks.hpp"

namespace tenure::detail::journal {

/// Keeps the totals of a journal and of its sites. It is told the time. One thread at a time.
class SiteCounts {
 public:
  explicit SiteCounts(JournalFile& file) noexcept : file_(file) {}

  /// Either may be empty. They count as one change, so a block that is resized leaves neither a dip
  /// nor a peak.
  void replace(const Charge& old, const Charge& made, std::uint64_t now_ms) noexcept;
  /// A new block has so many bytes.
  void note_length(Id site, std::size_t bytes) noexcept;
  /// So much of what is counted may be untouched, and so makes no peak. Follow it with `replace`.
  void add_doubt(std::ptrdiff_t bytes) noexcept { doubtful_bytes_ += bytes; }
  /// So much, which a site has had since that time and peak, has turned out never to have been
  /// touched.
  void retract(Id site, std::size_t bytes, std::uint64_t since_ms, std::uint64_t since_peak,
               std::uint64_t now_ms) noexcept;

  [[nodiscard]] std::size_t live_bytes(Kind kind) const noexcept {
    return live_bytes_[static_cast<std::size_t>(kind)];
  }

 private:
  SiteRecord& saved_site(Id id) noexcept;
  void change(Id id, std::int64_t bytes, std::int64_t blocks, std::uint64_t now_ms) noexcept;

  JournalFile& file_;
  std::size_t doubtful_bytes_ = 0;
  std::array<std::size_t, kKinds> live_bytes_{};
};

}  // namespace tenure::detail::journal
