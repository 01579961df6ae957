#include <tenure/trace/trace.hpp>

#include "trace/allocator_columns.hpp"
#include "trace/csv_file.hpp"
#include "trace/figure_columns.hpp"
#include "trace/formula_guard.hpp"
#include "trace/trace_rules.hpp"
#include "trace/whole_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>

namespace tenure {
namespace {

struct OutputColumn {
  std::string_view name;
  bool is_used;
  std::function<void(std::string& line, std::size_t row)> append;
};

template <class Integer>
void append_number(std::string& line, Integer value) {
  const fmt::format_int digits(value);
  line.append(digits.data(), digits.size());
}

void append_text(std::string& line, std::string_view text) {
  if (!detail::can_be_read_back(text)) {
    throw std::invalid_argument(
        fmt::format("the text that starts with '{}' could not be read back from CSV; remove its "
                    "line breaks and zero bytes",
                    text.substr(0, text.find_first_of(std::string_view("\r\n\0", 3)))));
  }
  // Where a spreadsheet splits at semicolons, the rest of an unquoted text would start a cell.
  const bool quoted = text.find_first_of(",;\"\t\r\n") != std::string_view::npos ||
                      text.starts_with(' ') || text.ends_with(' ');
  if (quoted) line += '"';
  if (detail::needs_formula_guard(text)) line += '\'';
  for (const char letter : text) line.append(letter == '"' ? 2 : 1, letter);
  if (quoted) line += '"';
}

void append_gaps(std::string& line, const std::vector<Gap>& gaps) {
  for (const Gap& gap : gaps) {
    if (&gap != gaps.data()) line += ' ';
    line += fmt::format("{}-{}", gap.lower, gap.upper);
    if (gap.window_upper > 0) line += fmt::format("@{}:{}", gap.window_lower, gap.window_upper);
  }
}

OutputColumn text_column(std::string_view name, const std::vector<std::string>& texts) {
  return {name, !texts.empty(), [&texts](auto& line, auto row) { append_text(line, texts[row]); }};
}

/// A cycle's figures go in the first of its rows.
void add_figure_columns(const Trace& trace, std::vector<OutputColumn>& columns) {
  std::map<std::int64_t, const CycleFigures*> unplaced;
  for (const CycleFigures& figures : trace.figures) unplaced[figures.cycle] = &figures;
  const auto by_row = std::make_shared<std::map<std::size_t, const CycleFigures*>>();
  for (std::size_t row = 0; !unplaced.empty(); ++row) {
    if (const auto found = unplaced.extract(trace.cycles[row])) (*by_row)[row] = found.mapped();
  }
  for (const detail::FigureColumn& column : detail::kFigureColumns) {
    const bool is_used = std::ranges::any_of(trace.figures, [&](const CycleFigures& figures) {
      return !column.is_left_out_if_zero || figures.*column.field != 0;
    });
    columns.push_back({column.name, is_used, [by_row, &column](auto& line, auto row) {
                         const auto found = by_row->find(row);
                         if (found == by_row->end()) return;
                         append_number(line, found->second->*column.field);
                       }});
  }
}

/// They go in the first row.
void add_allocator_columns(const AllocatorFigures& figures, std::vector<OutputColumn>& columns) {
  for (const detail::AllocatorColumn& column : detail::kAllocatorColumns) {
    const std::size_t value = figures.*column.field;
    columns.push_back({column.name, value != 0, [value](auto& line, auto row) {
                         if (row == 0) append_number(line, value);
                       }});
  }
  columns.push_back(
      {"allocator_failed_line", !figures.failed_line.empty(), [&](auto& line, auto row) {
         if (row == 0) append_text(line, figures.failed_line);
       }});
}

/// The columns that the trace uses: MiniMalloc's in its order, and then those of a recording.
std::vector<OutputColumn> columns_of(const Trace& trace) {
  const std::vector<Block>& blocks = trace.blocks;
  const auto any_block = [&](auto test) { return std::any_of(blocks.begin(), blocks.end(), test); };
  std::vector<OutputColumn> columns = {
      {"id", true,
       [&, named = !trace.ids.empty()](auto& line, auto row) {
         named ? append_text(line, trace.ids[row]) : append_number(line, row);
       }},
      {"lower", true, [&](auto& line, auto row) { append_number(line, blocks[row].lower); }},
      {"upper", true, [&](auto& line, auto row) { append_number(line, blocks[row].upper); }},
      {"size", true, [&](auto& line, auto row) { append_number(line, blocks[row].size); }},
      {"alignment", any_block([](const Block& block) { return block.alignment != 1; }),
       [&](auto& line, auto row) { append_number(line, blocks[row].alignment); }},
      {"hint", !trace.hints.empty(),
       [&](auto& line, auto row) { append_number(line, trace.hints[row]); }},
      {"gaps", any_block([](const Block& block) { return !block.gaps.empty(); }),
       [&](auto& line, auto row) { append_gaps(line, blocks[row].gaps); }},
      {"cycle", !trace.cycles.empty(),
       [&](auto& line, auto row) { append_number(line, trace.cycles[row]); }},
      {"offset", any_block([](const Block& block) { return block.offset.has_value(); }),
       [&](auto& line, auto row) {
         if (blocks[row].offset) append_number(line, *blocks[row].offset);
       }},
      text_column("array_type", trace.array_types),
      text_column("label", trace.labels),
      {"pages_committed", !trace.pages_committed.empty(),
       [&](auto& line, auto row) { append_number(line, trace.pages_committed[row]); }},
      {"pages_moved", !trace.pages_moved.empty(),
       [&](auto& line, auto row) { append_number(line, trace.pages_moved[row]); }},
      text_column("source_line", trace.source_lines),
      text_column("source_text", trace.source_texts),
      text_column("held_by", trace.holders),
      {"live_at_end", !trace.live_at_end.empty(),
       [&](auto& line, auto row) { line += trace.live_at_end[row] ? '1' : '0'; }},
  };
  add_figure_columns(trace, columns);
  add_allocator_columns(trace.allocator, columns);
  std::erase_if(columns, [](const OutputColumn& column) { return !column.is_used; });
  return columns;
}

}  // namespace

void write_trace(const Trace& trace, const std::filesystem::path& path) {
  detail::require_well_formed(trace);
  detail::refuse_total_row(path, trace);
  const std::vector<OutputColumn> columns = columns_of(trace);

  detail::WholeFile file(path);
  std::string line;
  const auto write_line = [&](const auto& append_field) {
    line.clear();
    for (const OutputColumn& column : columns) {
      append_field(column);
      line += ',';
    }
    line.back() = '\n';
    file.write(line);
  };
  write_line([&](const OutputColumn& column) { line += column.name; });
  for (std::size_t row = 0; row < trace.blocks.size(); ++row) {
    write_line([&](const OutputColumn& column) { column.append(line, row); });
  }
  file.commit();
}

}  // namespace tenure
