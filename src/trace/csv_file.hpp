#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input_file.hpp"

namespace io {
class LineReader;
}

namespace tenure::detail {

/// The rows of a CSV file as text. Failures to read throw std::system_error, and broken quoting
/// throws std::invalid_argument.
class CsvFile {
 public:
  static constexpr std::string_view kSeparators = ",;\t|";

  explicit CsvFile(InputFile file);
  ~CsvFile();

  /// Counts the lines without parsing them, and stops early once past `limit`. A pipe cannot be
  /// read twice, and gives 0.
  [[nodiscard]] std::size_t count_lines(std::size_t limit) const;

  /// Moves to the next line; false at the end of the file.
  bool next_line();

  /// The current line's fields, trimmed and unquoted, or none if a quote is left open. They are
  /// valid until the next call.
  [[nodiscard]] std::span<const std::string_view> split_line(char separator);

  /// The same, but takes further lines into the row until its quotes are closed.
  [[nodiscard]] std::span<const std::string_view> split_row(char separator);

  [[nodiscard]] std::string_view line() const { return row_; }
  /// Where the current row starts, counting from 1.
  [[nodiscard]] std::size_t line_number() const { return line_number_; }
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  const char* read_line();

  std::filesystem::path path_;
  std::unique_ptr<io::LineReader> lines_;
  std::size_t line_number_ = 0;
  std::string row_;
  std::string unquoted_;  // what fields_ point into
  std::vector<std::string_view> fields_;
};

/// Whether this text, in a quoted field between commas, would be read as it is.
[[nodiscard]] bool can_be_read_back(std::string_view text);

}  // namespace tenure::detail
