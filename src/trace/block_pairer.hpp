#pragma once

#include <tenure/trace/trace.hpp>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>

namespace tenure::detail {

/// The number of each cycle, under the time at which it begins.
using CycleStarts = std::map<double, std::int64_t>;

/// Pairs the allocations and frees that another allocator has logged, on a recording's clock. They
/// come in order of time, and no size is 0 or above kMaxBlockBytes.
class BlockPairer {
 public:
  /// What comes before the first cycle counts towards it. `older_label` is for the blocks that were
  /// made before the log began.
  BlockPairer(CycleStarts cycles, std::string_view older_label);

  /// Returns the new row. A block that is still at this address ends, because logs miss frees.
  std::size_t allocate(std::uint64_t address, std::size_t bytes, double time);
  /// At an unknown address, this adds a block that has been there from the start.
  void free(std::uint64_t address, std::size_t bytes);
  /// Adds a block that is there from the start to the end, and returns its row.
  std::size_t add_older(std::size_t bytes);

  [[nodiscard]] bool is_live(std::uint64_t address) const { return rows_.contains(address); }
  [[nodiscard]] std::size_t live_count() const noexcept { return rows_.size(); }
  /// The bytes of the older blocks so far, which is what was live at the start.
  [[nodiscard]] std::size_t older_bytes() const noexcept { return older_bytes_; }
  /// What has been allocated since the start, less what has been freed.
  [[nodiscard]] std::int64_t gained_bytes() const noexcept { return gained_bytes_; }

  /// It has labels and array types, for the caller to fill in.
  [[nodiscard]] Trace finish() &&;

 private:
  bool end_block_at(std::uint64_t address);
  void end_row(std::size_t row);
  std::size_t add_row(std::int64_t lower, std::size_t bytes, CycleStarts::const_iterator next_cycle,
                      std::string_view label);

  CycleStarts cycles_;
  std::string_view older_label_;
  Trace trace_;
  std::int64_t clock_ = 1;                               // older blocks start at 0
  std::unordered_map<std::uint64_t, std::size_t> rows_;  // of the live blocks, by address
  std::size_t older_bytes_ = 0;
  std::int64_t gained_bytes_ = 0;
  std::size_t total_bytes_ = 0;
};

}  // namespace tenure::detail
