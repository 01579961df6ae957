#include "trace/read_csv.hpp"

#include "trace/block_rules.hpp"
#include "trace/columns.hpp"
#include "trace/csv_file.hpp"
#include "trace/formula_guard.hpp"
#include "trace/trace_rules.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <stdexcept>
#include <tuple>

namespace tenure::detail {
namespace {

std::string_view without_spaces(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

bool take_mark(std::string_view& text, char mark) {
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

template <class Integer>
bool take_number(std::string_view& text, Integer& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return error == std::errc();
}

/// Takes `a-b` or `a-b@lo:hi`, and the spaces after it.
bool take_gap(std::string_view& text, Gap& gap) {
  if (!take_number(text, gap.lower) || !take_mark(text, '-') || !take_number(text, gap.upper)) {
    return false;
  }
  if (take_mark(text, '@') && !(take_number(text, gap.window_lower) && take_mark(text, ':') &&
                                take_number(text, gap.window_upper))) {
    return false;
  }
  const bool is_separate = text.empty() || text.starts_with(' ');
  text = without_spaces(text);
  return is_separate;
}

Column column_of(BlockField field) {
  constexpr std::array kColumns = {Column::Upper, Column::Size, Column::Alignment, Column::Offset,
                                   Column::Gaps};
  return kColumns.at(static_cast<std::size_t>(field));
}

/// The fields of one row as values. Every error names the line and the column.
class Row {
 public:
  Row(CsvFile& file, const Header& header)
      : file_(file), header_(header), fields_(file.split_row(header.separator)) {
    while (!fields_.empty() && without_spaces(fields_.back()).empty()) {
      fields_ = fields_.first(fields_.size() - 1);
    }
    if (fields_.size() > header.names.size()) {
      throw std::invalid_argument(fmt::format(
          "{}, line {}, column {}: the header has only {} columns; quote any value that contains "
          "the separator, and write numbers without thousands separators",
          file.path().string(), file.line_number(), fields_.size(), header.names.size()));
    }
  }

  [[nodiscard]] bool is_empty() const { return fields_.empty(); }

  [[nodiscard]] std::string_view name(Column column) const {
    std::string_view name = text(column);
    if (needs_formula_guard(name)) take_mark(name, '\'');
    return name;
  }

  /// An empty cell counts as 0.
  [[nodiscard]] std::size_t count(Column column) const { return has(column) ? bytes(column) : 0; }

  /// Takes the figures of the row's cycle, if it has any. Other rows may repeat them.
  void add_figures_to(std::map<std::int64_t, CycleFigures>& by_cycle) const {
    for (std::size_t index = 0; index < kFigureColumns.size(); ++index) {
      const Column column = figure_column(index);
      if (!has(column)) continue;
      if (!header_.position(Column::Cycle)) {
        fail(column, "there is no column 'cycle' to say whose figure this is; add it");
      }
      const std::int64_t cycle = number(Column::Cycle);
      CycleFigures& figures = by_cycle.try_emplace(cycle, CycleFigures{cycle}).first->second;
      std::size_t& figure = figures.*kFigureColumns[index].field;
      if (figure != 0 && figure != bytes(column)) {
        fail(column,
             fmt::format("an earlier row of cycle {} has {}; keep one of the two", cycle, figure));
      }
      figure = bytes(column);
    }
  }

  /// Takes the allocator's figures, if the row has any. Other rows may repeat them.
  void add_figures_to(AllocatorFigures& figures) const {
    for (std::size_t index = 0; index < kAllocatorColumns.size(); ++index) {
      const Column column = allocator_column(index);
      if (!has(column)) continue;
      std::size_t& figure = figures.*kAllocatorColumns[index].field;
      if (figure != 0 && figure != bytes(column)) {
        fail(column, fmt::format("an earlier row has {}; keep one of the two", figure));
      }
      figure = bytes(column);
    }
    if (!text(Column::FailedLine).empty()) figures.failed_line = name(Column::FailedLine);
  }

  [[nodiscard]] Block block() const {
    Block block{.lower = number(Column::Lower),
                .upper = exclusive_end(number(Column::Upper), Column::Upper),
                .size = bytes(Column::Size),
                .gaps = gaps()};
    if (has(Column::Alignment)) block.alignment = bytes(Column::Alignment);
    if (has(Column::Offset)) block.offset = bytes(Column::Offset);
    if (const auto defect = find_defect(block)) {
      fail(column_of(defect->field), defect->reason);
    }
    return block;
  }

  [[nodiscard]] bool has(Column column) const { return !without_spaces(text(column)).empty(); }

  [[nodiscard]] std::int64_t number(Column column) const {
    const std::string_view whole = without_spaces(text(column));
    if (whole.empty()) fail(column, "the value is missing; fill it in or delete the row");
    std::string_view rest = whole;
    take_mark(rest, '+');
    std::int64_t value = 0;
    // Data frames write whole numbers as 12.0. With three zeros, the point could mark thousands.
    if (!take_number(rest, value) || !(rest.empty() || rest == ".0" || rest == ".00")) {
      fail(column, fmt::format("'{:.40}' is not a 64-bit whole number; write plain digits, with "
                               "no unit, exponent or thousands separator",
                               whole));
    }
    return value;
  }

 private:
  [[nodiscard]] std::string_view text(Column column) const {
    const auto position = header_.position(column);
    return position && *position < fields_.size() ? fields_[*position] : std::string_view();
  }

  [[nodiscard]] std::size_t bytes(Column column) const {
    const std::int64_t value = number(column);
    if (value < 0) fail(column, fmt::format("{} is negative; give 0 or more", value));
    return static_cast<std::size_t>(value);
  }

  [[nodiscard]] std::int64_t exclusive_end(std::int64_t end, Column column) const {
    if (!header_.inclusive_end) return end;
    if (end == std::numeric_limits<std::int64_t>::max()) {
      fail(column, fmt::format("the inclusive end {} is too large; use a slower clock", end));
    }
    return end + 1;
  }

  [[nodiscard]] std::vector<Gap> gaps() const {
    std::vector<Gap> gaps;
    for (std::string_view rest = without_spaces(text(Column::Gaps)); !rest.empty();) {
      Gap& gap = gaps.emplace_back();
      if (!take_gap(rest, gap)) {
        fail(Column::Gaps, fmt::format("'{:.40}' is not a list of gaps; write them like 2-5 "
                                       "7-9@0:64, with spaces between",
                                       text(Column::Gaps)));
      }
      gap.upper = exclusive_end(gap.upper, Column::Gaps);
    }
    std::sort(gaps.begin(), gaps.end(), [](const Gap& a, const Gap& b) {
      return std::tie(a.lower, a.upper) < std::tie(b.lower, b.upper);
    });
    return gaps;
  }

  [[noreturn]] void fail(Column column, std::string_view reason) const {
    const std::size_t position = header_.position(column).value();
    throw std::invalid_argument(fmt::format("{}, line {}, column {} ({}): {}",
                                            file_.path().string(), file_.line_number(),
                                            position + 1, header_.names[position], reason));
  }

  const CsvFile& file_;
  const Header& header_;
  std::span<const std::string_view> fields_;
};

void require_within_limit(const CsvFile& file, std::size_t rows) {
  if (rows <= kMaxBlocks) return;
  throw std::invalid_argument(fmt::format("{}: there are more rows than the limit of {}; split it",
                                          file.path().string(), kMaxBlocks));
}

}  // namespace

Trace read_csv(InputFile input) {
  CsvFile file(std::move(input));
  const Header header = read_header(file);
  const std::size_t header_line = file.line_number();
  const std::size_t rows =
      std::max(file.count_lines(header_line + kMaxBlocks), header_line) - header_line;
  require_within_limit(file, rows);

  Trace trace;
  std::map<std::int64_t, CycleFigures> figures;
  trace.blocks.reserve(rows);
  trace.ids.reserve(rows);
  while (file.next_line()) {
    require_within_limit(file, file.line_number() - header_line);  // a pipe was not counted
    const Row row(file, header);
    if (row.is_empty()) continue;
    trace.blocks.push_back(row.block());
    trace.ids.emplace_back(row.name(Column::Id));
    if (header.position(Column::Cycle)) trace.cycles.push_back(row.number(Column::Cycle));
    if (header.position(Column::Hint)) {
      trace.hints.push_back(row.has(Column::Hint) ? row.number(Column::Hint) : -1);
    }
    for (const auto& [column, names] : {std::pair{Column::ArrayType, &trace.array_types},
                                        {Column::Label, &trace.labels},
                                        {Column::SourceLine, &trace.source_lines},
                                        {Column::SourceText, &trace.source_texts},
                                        {Column::HeldBy, &trace.holders}}) {
      if (header.position(column)) names->emplace_back(row.name(column));
    }
    for (const auto& [column, counts] : {std::pair{Column::PagesCommitted, &trace.pages_committed},
                                         {Column::PagesMoved, &trace.pages_moved}}) {
      if (header.position(column)) counts->push_back(row.count(column));
    }
    if (header.position(Column::LiveAtEnd)) {
      trace.live_at_end.push_back(row.count(Column::LiveAtEnd) != 0);
    }
    row.add_figures_to(figures);
    row.add_figures_to(trace.allocator);
  }
  for (const auto& [cycle, of_cycle] : figures) trace.figures.push_back(of_cycle);
  refuse_total_row(file.path(), trace);
  return trace;
}

}  // namespace tenure::detail
