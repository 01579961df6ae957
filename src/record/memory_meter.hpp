#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/time_share.hpp"
#include "journal/format.hpp"
#include "limit/cgroup_meter.hpp"

namespace tenure::detail::journal {

/// How many processes the kernel has killed for lack of memory, under any limit.
[[nodiscard]] std::uint64_t count_kills_of_machine() noexcept;

/// Reads the kernel's figures for a journal. One thread at a time.
class MemoryMeter {
 public:
  struct Reading {
    Sample sample{};  ///< without what only the recorder knows
    Limit limit = Limit::Machine;
    std::size_t limit_bytes = 0;
    std::uint64_t machines_kills = 0;
  };

  /// A forked child starts by sharing all that it has with its parent.
  explicit MemoryMeter(bool is_forked) noexcept;

  /// Nothing without /proc. It is told what `--share` saves, which changes much faster than the
  /// kernel's shares can be counted.
  [[nodiscard]] std::optional<Reading> read(std::size_t saved_bytes) noexcept;

 private:
  void count_shares(std::size_t saved_bytes) noexcept;
  void read_limit(Reading& reading) noexcept;

  bool is_forked_;
  std::optional<CgroupMeter> cgroup_;
  std::size_t parents_bytes_ = 0;
  std::size_t others_mapped_bytes_ = 0;  // apart from what is saved
  std::uint64_t machines_kills_ = 0;
  bool skips_share_count_ = false;
  TimeShare share_counts_;
  TimeShare kill_counts_;
  std::array<char, 2048> text_{};
};

}  // namespace tenure::detail::journal
