#pragma once

#include "trace/allocator_columns.hpp"
#include "trace/csv_file.hpp"
#include "trace/figure_columns.hpp"

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace tenure::detail {

enum class Column {
  Id,
  Lower,
  Upper,
  Size,
  Alignment,
  Offset,
  Gaps,
  Hint,
  Cycle,
  ArrayType,
  Label,
  PagesCommitted,
  PagesMoved,
  SourceLine,
  SourceText,
  HeldBy,
  LiveAtEnd,
  FailedLine,
  FirstFigure,  ///< the rest are those of kFigureColumns, and then of kAllocatorColumns
};
inline constexpr std::size_t kColumnCount = static_cast<std::size_t>(Column::FirstFigure) +
                                            kFigureColumns.size() + kAllocatorColumns.size();

[[nodiscard]] constexpr Column figure_column(std::size_t index) {
  return static_cast<Column>(static_cast<std::size_t>(Column::FirstFigure) + index);
}

[[nodiscard]] constexpr Column allocator_column(std::size_t index) {
  return figure_column(kFigureColumns.size() + index);
}

/// What a file's header says about the rows below it.
struct Header {
  char separator = ',';
  /// Every column's name as the file spells it, unknown ones included.
  std::vector<std::string> names;
  /// Lifetimes and gaps are given by their last tick, in an `end` column.
  bool inclusive_end = false;
  std::array<std::optional<std::size_t>, kColumnCount> positions;

  [[nodiscard]] std::optional<std::size_t> position(Column column) const {
    return positions[static_cast<std::size_t>(column)];
  }
};

/// Reads up to the first line that names the required columns, or throws std::invalid_argument.
[[nodiscard]] Header read_header(CsvFile& file);

}  // namespace tenure::detail
