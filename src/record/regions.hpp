#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "device/extent.hpp"
#include "record/site_counts.hpp"

namespace tenure::detail::journal {

/// Anonymous mappings and very large blocks, of which a program may touch only a little. They count
/// by what is resident. One that is likely to be filled counts in full for its first second, since
/// the process may be killed while it does that. It makes no peak until its middle is resident. One
/// thread at a time. It throws std::bad_alloc.
class Regions {
 public:
  Regions(JournalFile& file, SiteCounts& counts) noexcept : file_(file), counts_(counts) {}

  /// The caller counts the charge.
  void add(Extent memory, const Charge& charge, std::uint64_t now_ms);
  /// Of the one that starts there. The caller takes back the charge.
  [[nodiscard]] std::optional<Charge> take(std::uintptr_t address, std::uint64_t now_ms) noexcept;
  /// These pages are no longer mapped. Returns the site of one that they were part of, or 0, and
  /// the bytes that they counted for, which the caller takes back.
  [[nodiscard]] Charge cut_out(Extent pages, std::uint64_t now_ms);

  /// Call before anything is freed, since that may be the peak.
  void confirm_filled(std::uint64_t now_ms) noexcept;

  /// Goes on measuring them in turn, for half a millisecond. If memory may have been paged out,
  /// no count falls.
  void measure_some(std::uint64_t now_ms, bool may_be_paged) noexcept;

 private:
  struct Region {
    std::size_t bytes = 0;
    Charge charge;
    std::uint64_t made_ms = 0;
    std::uint64_t peak_number = 0;  // just before it was made
    bool is_measured = false;
  };

  void doubt_unless_filled(std::uintptr_t address, const Region& region);
  /// Returns whether it was in doubt.
  bool end_doubt(std::uintptr_t address, const Region& region) noexcept;
  void note_end(std::uintptr_t address, const Region& region, std::uint64_t now_ms) noexcept;
  void settle(std::uintptr_t address, Region& region, std::size_t resident_bytes,
              std::uint64_t now_ms, bool may_be_paged) noexcept;

  JournalFile& file_;
  SiteCounts& counts_;
  std::map<std::uintptr_t, Region> regions_;
  std::set<std::uintptr_t> doubtful_;
  std::uintptr_t last_doubted_ = 0;
  std::uintptr_t measured_region_ = 0;  // its address
  std::size_t measured_bytes_ = 0;      // of that, so far
  std::size_t resident_bytes_ = 0;      // of those
  std::array<unsigned char, 8192> page_states_{};
};

}  // namespace tenure::detail::journal
