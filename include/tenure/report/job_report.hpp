#pragma once

// What `tenure report` and `tenure top` say of a recording. Nothing here is promised to other
// programs; docs/reports.md describes the commands.

#include <tenure/base/api.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

namespace tenure::detail {

/// Whether a path is a folder, or has the name of a journal.
[[nodiscard]] TENURE_API bool is_recording(const std::filesystem::path& path);

class TENURE_API JobReport {
 public:
  /// The latest run in the folder is number 1. Throws std::invalid_argument.
  JobReport(std::filesystem::path recording, std::size_t run);
  JobReport(const JobReport&) = delete;
  JobReport& operator=(const JobReport&) = delete;
  ~JobReport();

  /// Reads the recording again.
  void refresh();

  [[nodiscard]] bool is_running() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string json() const;
  /// As `write_report` does.
  void write_page(const std::filesystem::path& path) const;
  /// The processes, and their largest and fastest-growing lines, in about so many rows.
  [[nodiscard]] std::string top(std::size_t rows) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenure::detail
