#include "trace/columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <string_view>
#include <tuple>

namespace tenure::detail {
namespace {

constexpr std::size_t kMaxTitleLines = 100;

struct Spelling {
  std::string_view name;
  Column column;
};

// The required columns come first, under their usual names.
constexpr std::size_t kRequiredCount = 4;
constexpr auto kSpellings = std::to_array<Spelling>({
    {"id", Column::Id},
    {"lower", Column::Lower},
    {"upper", Column::Upper},
    {"size", Column::Size},
    {"buffer", Column::Id},
    {"buffer_id", Column::Id},
    {"begin", Column::Lower},
    {"start", Column::Lower},
    {"end", Column::Upper},
    {"alignment", Column::Alignment},
    {"offset", Column::Offset},
    {"gaps", Column::Gaps},
    {"hint", Column::Hint},
    {"cycle", Column::Cycle},
    {"array_type", Column::ArrayType},
    {"label", Column::Label},
    {"pages_committed", Column::PagesCommitted},
    {"pages_moved", Column::PagesMoved},
    {"source_line", Column::SourceLine},
    {"source_text", Column::SourceText},
    {"held_by", Column::HeldBy},
    {"live_at_end", Column::LiveAtEnd},
    {"allocator_failed_line", Column::FailedLine},
});

std::string normalised(std::string_view field) {
  std::string name(field.substr(std::min(field.find_first_not_of("# "), field.size())));
  name.erase(name.find_last_not_of(' ') + 1);
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == ' ' || letter == '-') letter = '_';
  }
  return name;
}

std::optional<Spelling> find_spelling(std::string_view field) {
  const std::string name = normalised(field);
  for (const Spelling& known : kSpellings) {
    if (known.name == name) return known;
  }
  for (std::size_t index = 0; index < kFigureColumns.size(); ++index) {
    const std::string_view known = kFigureColumns[index].name;
    if (known == name) return Spelling{known, figure_column(index)};
  }
  for (std::size_t index = 0; index < kAllocatorColumns.size(); ++index) {
    const std::string_view known = kAllocatorColumns[index].name;
    if (known == name) return Spelling{known, allocator_column(index)};
  }
  return std::nullopt;
}

/// Other columns are ignored, but ignoring a constraint would give a plan that breaks it.
void refuse_near_misses(const Header& header, const std::string& place) {
  for (const std::string& field : header.names) {
    if (find_spelling(field)) continue;
    for (const auto& [stem, name, column] : {std::tuple{"align", "alignment", Column::Alignment},
                                             {"offset", "offset", Column::Offset},
                                             {"gap", "gaps", Column::Gaps}}) {
      if (header.position(column) || !normalised(field).starts_with(stem)) continue;
      throw std::invalid_argument(fmt::format(
          "{}: the column '{}' would be ignored; name it '{}', or something unlike that", place,
          field, name));
    }
  }
}

/// One line, read as a header with one separator.
struct Candidate {
  Header header;
  std::size_t line = 0;
  std::vector<std::string_view> missing;
  std::string repetition;  // describes two columns that mean the same
};

Candidate interpret(CsvFile& file, char separator) {
  Candidate candidate{.header = {.separator = separator}, .line = file.line_number()};
  Header& header = candidate.header;
  for (const std::string_view field : file.split_line(separator)) {
    if (const auto spelling = find_spelling(field)) {
      auto& position = header.positions[static_cast<std::size_t>(spelling->column)];
      if (position) {
        candidate.repetition = fmt::format("columns {} ({}) and {} ({})", *position + 1,
                                           header.names[*position], header.names.size() + 1, field);
      }
      position = header.names.size();
      header.inclusive_end |= spelling->name == "end";
    }
    header.names.emplace_back(field);
  }
  for (const Spelling& required : std::span(kSpellings).first(kRequiredCount)) {
    if (!header.position(required.column)) candidate.missing.push_back(required.name);
  }
  return candidate;
}

}  // namespace

Header read_header(CsvFile& file) {
  const std::string path = file.path().string();
  std::optional<Candidate> closest;
  while (file.line_number() <= kMaxTitleLines && file.next_line()) {
    // With CR alone between its rows, a whole file would pass for a header.
    if (file.line().find('\r') < file.line().find_last_not_of('\r') + 1) {
      throw std::invalid_argument(
          fmt::format("{}: lines end in CR alone; save it with LF or CRLF line ends", path));
    }
    for (const char separator : CsvFile::kSeparators) {
      Candidate candidate = interpret(file, separator);
      if (candidate.missing.empty()) {
        refuse_near_misses(candidate.header, fmt::format("{}, line {}", path, candidate.line));
        if (candidate.repetition.empty()) return std::move(candidate.header);
        throw std::invalid_argument(fmt::format("{}, line {}: {} mean the same; remove one", path,
                                                candidate.line, candidate.repetition));
      }
      if (candidate.missing.size() < (closest ? closest->missing.size() : kRequiredCount)) {
        closest = std::move(candidate);
      }
    }
  }
  if (closest) {
    throw std::invalid_argument(
        fmt::format("{}, line {}: the header has no column '{}'; add it, so that there are id, "
                    "lower, upper and size",
                    path, closest->line, closest->missing.front()));
  }
  throw std::invalid_argument(
      fmt::format("{}: {}; save it as UTF-8 CSV that starts with the line id,lower,upper,size",
                  path, file.line_number() == 0 ? "the file is empty" : "found no header"));
}

}  // namespace tenure::detail
