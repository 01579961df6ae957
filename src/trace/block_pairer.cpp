#include "trace/block_pairer.hpp"

#include <string>
#include <utility>

#include "trace/block_rules.hpp"
#include "trace/ticks.hpp"

namespace tenure::detail {

BlockPairer::BlockPairer(CycleStarts cycles, std::string_view older_label)
    : cycles_(std::move(cycles)), older_label_(older_label) {}

std::size_t BlockPairer::allocate(std::uint64_t address, std::size_t bytes, double time) {
  end_block_at(address);
  const std::size_t row = add_row(clock_, bytes, cycles_.upper_bound(time), "");
  rows_[address] = row;
  gained_bytes_ += static_cast<std::int64_t>(bytes);
  clock_ += ticks_to_make(bytes);
  return row;
}

void BlockPairer::free(std::uint64_t address, std::size_t bytes) {
  if (!end_block_at(address)) end_row(add_older(bytes));
}

std::size_t BlockPairer::add_older(std::size_t bytes) {
  older_bytes_ += bytes;
  return add_row(0, bytes, cycles_.begin(), older_label_);
}

Trace BlockPairer::finish() && {
  for (std::size_t row = 0; row < trace_.blocks.size(); ++row) {
    if (trace_.live_at_end[row]) trace_.blocks[row].upper = clock_;
  }
  return std::move(trace_);
}

bool BlockPairer::end_block_at(std::uint64_t address) {
  const auto found = rows_.extract(address);
  if (found) end_row(found.mapped());
  return !found.empty();
}

void BlockPairer::end_row(std::size_t row) {
  trace_.blocks[row].upper = clock_;
  trace_.live_at_end[row] = false;
  gained_bytes_ -= static_cast<std::int64_t>(trace_.blocks[row].size);
}

std::size_t BlockPairer::add_row(std::int64_t lower, std::size_t bytes,
                                 CycleStarts::const_iterator next_cycle, std::string_view label) {
  total_bytes_ += bytes;
  if (total_bytes_ > kMaxTotalBytes) throw_total_too_large();
  const std::size_t row = trace_.blocks.size();
  trace_.blocks.push_back({lower, lower, bytes});
  trace_.ids.push_back(std::to_string(row));
  trace_.labels.emplace_back(label);
  trace_.array_types.emplace_back();
  trace_.live_at_end.push_back(true);
  if (next_cycle != cycles_.begin()) --next_cycle;
  if (!cycles_.empty()) trace_.cycles.push_back(next_cycle->second);
  return row;
}

}  // namespace tenure::detail
