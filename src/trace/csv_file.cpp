#include "trace/csv_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>  // older releases of csv.h use it without including it
#include <stdexcept>
#include <utility>

#define CSV_IO_NO_THREAD
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstringop-truncation"
#endif
#include <csv.h>
#pragma GCC diagnostic pop

namespace tenure::detail {
namespace {

// A quote that is still open after this many lines was not meant as one.
constexpr int kMaxLinesPerRow = 200;

/// Unlike the library's own source, reports read errors, and always ends the last line: older
/// releases look past the end of a file that lacks its newline.
class FileSource : public io::ByteSourceBase {
 public:
  explicit FileSource(InputFile file) : file_(std::move(file)) {}

  int read(char* buffer, int size) override {
    int count = 0;
    while (count < size && !file_.peek().empty()) {
      const std::string_view piece = file_.take(static_cast<std::size_t>(size - count));
      count += static_cast<int>(piece.copy(buffer + count, piece.size()));
    }
    if (std::find(buffer, buffer + count, '\0') != buffer + count) {
      throw std::invalid_argument(fmt::format(
          "{}: it holds zero bytes, so it is damaged or not UTF-8; save it as UTF-8 CSV",
          file_.path().string()));
    }
    if (count > 0) line_is_open_ = buffer[count - 1] != '\n';
    if (count < size && std::exchange(line_is_open_, false)) buffer[count++] = '\n';
    return count;
  }

 private:
  InputFile file_;
  bool line_is_open_ = false;
};

template <char Separator>
void split(char* text, std::vector<std::string_view>& fields) {
  using Quoting = io::double_quote_escape<Separator, '"'>;
  using Trimming = io::trim_chars<' ', '\t'>;
  while (text != nullptr) {
    char* begin = text;
    while (*begin == ' ') ++begin;
    // A quote in the middle of a field, as in 3.5", is an ordinary character.
    const char* const separator = *begin == '"'
                                      ? Quoting::find_next_column_end(begin)
                                      : io::no_quote_escape<Separator>::find_next_column_end(begin);
    char* end = begin + (separator - begin);
    text = *end == '\0' ? nullptr : end + 1;
    Trimming::trim(begin, end);
    Quoting::unescape(begin, end);
    fields.emplace_back(begin, static_cast<std::size_t>(end - begin));
  }
}

/// Whether it has the cells of a block, so that a stray quote must not swallow it.
bool looks_like_a_row(std::string_view line, char separator) {
  line = line.substr(0, line.find('"'));
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  return std::count(line.begin(), line.end(), separator) >= 3 &&
         std::count_if(line.begin(), line.end(), is_digit) >= 3;
}

}  // namespace

bool can_be_read_back(std::string_view text) {
  constexpr int kTextsPerRow = 6;
  int lines = 1;
  for (std::size_t at = text.find('\n'); at != std::string_view::npos;
       at = text.find('\n', at + 1)) {
    const std::string_view rest = text.substr(at + 1);
    if (++lines > kMaxLinesPerRow / kTextsPerRow || text.substr(0, at).ends_with('\r') ||
        looks_like_a_row(rest.substr(0, rest.find('\n')), ',')) {
      return false;
    }
  }
  return text.find('\0') == std::string_view::npos;
}

CsvFile::CsvFile(InputFile file)
    : path_(file.path()),
      lines_(std::make_unique<io::LineReader>("", std::make_unique<FileSource>(std::move(file)))) {}

CsvFile::~CsvFile() = default;

std::size_t CsvFile::count_lines(std::size_t limit) const {
  if (!std::filesystem::is_regular_file(path_)) return 0;
  FileSource source{InputFile(path_)};
  std::vector<char> buffer(std::size_t{1} << 16);
  std::size_t lines = 0;
  while (lines <= limit) {
    const int count = source.read(buffer.data(), static_cast<int>(buffer.size()));
    if (count == 0) break;
    lines += static_cast<std::size_t>(std::count(buffer.begin(), buffer.begin() + count, '\n'));
  }
  return lines;
}

const char* CsvFile::read_line() {
  try {
    return lines_->next_line();
  } catch (const io::error::line_length_limit_exceeded&) {
    throw std::invalid_argument(
        fmt::format("{}, line {}: the line is far too long; save the file as CSV text",
                    path_.string(), lines_->get_file_line()));
  }
}

bool CsvFile::next_line() {
  const char* const line = read_line();
  if (line == nullptr) return false;
  row_ = line;
  line_number_ = lines_->get_file_line();
  return true;
}

std::span<const std::string_view> CsvFile::split_line(char separator) {
  unquoted_ = row_;
  fields_.clear();
  try {
    if (separator == ',') split<','>(unquoted_.data(), fields_);
    if (separator == ';') split<';'>(unquoted_.data(), fields_);
    if (separator == '\t') split<'\t'>(unquoted_.data(), fields_);
    if (separator == '|') split<'|'>(unquoted_.data(), fields_);
  } catch (const io::error::escaped_string_not_closed&) {
    fields_.clear();
  }
  return fields_;
}

std::span<const std::string_view> CsvFile::split_row(char separator) {
  for (int lines = 1; split_line(separator).empty(); ++lines) {
    const char* const line = lines < kMaxLinesPerRow ? read_line() : nullptr;
    if (line == nullptr || looks_like_a_row(line, separator)) {
      throw std::invalid_argument(fmt::format("{}, line {}: a quote is never closed; close it",
                                              path_.string(), line_number_));
    }
    row_.append("\n").append(line);
  }
  return fields_;
}

}  // namespace tenure::detail
