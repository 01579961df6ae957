#pragma once

#include <tenure/base/api.h>
#include <tenure/trace/allocator_figures.hpp>
#include <tenure/trace/block.hpp>
#include <tenure/trace/cycle_figures.hpp>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace tenure {

/// Blocks, and the columns that describe them. A column is either empty or has one entry per block.
struct Trace {
  std::vector<Block> blocks = {};
  /// Any text. Without ids, blocks are written with their row numbers, from 0.
  std::vector<std::string> ids = {};
  /// The cycle in which each block was allocated.
  std::vector<std::int64_t> cycles = {};
  /// MiniMalloc's `hint` column, where negative means none. It is carried along and never used.
  std::vector<std::int64_t> hints = {};
  /// What each block is for, and the layer or module that made it. Any text; empty if unknown.
  std::vector<std::string> array_types = {};
  std::vector<std::string> labels = {};
  /// The memory that placing each block took from the system or moved, in units of 2 MiB.
  std::vector<std::size_t> pages_committed = {};
  std::vector<std::size_t> pages_moved = {};

  /// Not a column: at most one entry for each cycle that has a block, in order. Of the cycles
  /// before the first entry, the trace has only the blocks that lived on.
  std::vector<CycleFigures> figures = {};

  /// The line of the user's code that made each block, such as `train.py:41`, and that line's text.
  std::vector<std::string> source_lines = {};
  std::vector<std::string> source_texts = {};
  /// What was seen to keep each long-lived block alive, such as `view`. Empty if unknown.
  std::vector<std::string> holders = {};
  /// Whether each block was never freed. Without this column, those that end last count as such.
  std::vector<bool> live_at_end = {};

  /// Not a column. A file keeps these in its first row, so one without blocks loses them.
  AllocatorFigures allocator = {};

  bool operator==(const Trace&) const = default;
};

/// Reads a CSV file with the columns `id,lower,upper,size`; docs/planner.md has the whole format.
/// It also reads one device of what torch.profiler exports, or of PyTorch's CUDA memory snapshot;
/// docs/reports.md says which. Each may be gzip or zstd.
///
/// Throws std::system_error if the file cannot be read, and std::invalid_argument, naming the
/// place, if it is not a trace.
[[nodiscard]] TENURE_API Trace read_trace(const std::filesystem::path& path);

/// Replaces the file with the whole trace, or throws and leaves it as it was: std::system_error, or
/// std::invalid_argument for a trace that could not be read back. A name that ends in .gz or .zst
/// gets that compression, and that of another, such as .xz, is an invalid argument.
TENURE_API void write_trace(const Trace& trace, const std::filesystem::path& path);

}  // namespace tenure
