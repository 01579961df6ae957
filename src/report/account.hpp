#pragma once

// The short account, of a trace or a summary.

#include <tenure/trace/cycle_figures.hpp>

#include <optional>
#include <string>
#include <vector>

namespace tenure::detail {

/// Less than this is the rounding of a few pages, or the noise of a heap.
inline constexpr std::size_t kNotableBytes = std::size_t{8} << 20;
/// Without a cause to name, less growth than this is what code that runs for the first time takes.
inline constexpr std::size_t kAlarmingBytes = 4 * kNotableBytes;

struct Finding {
  enum class Tone { Warning, Note, Good };

  const char* topic;  ///< for scripts, so it never changes
  Tone tone;
  std::string headline;
  /// Code that it quotes stands between backticks.
  std::string detail;
  const char* cause = nullptr;  ///< of growth, for scripts
};

struct Account {
  std::string subject;
  std::size_t live_bytes = 0;
  std::size_t floor_bytes = 0;
  /// A workspace's latest figures, which a bare trace lacks.
  std::optional<CycleFigures> measured = {};
  /// Of a bare trace whose blocks all have offsets.
  std::optional<std::size_t> height_bytes = {};
  std::vector<Finding> findings = {};
  /// Of a profile or a snapshot of a GPU.
  std::optional<std::size_t> reserved_bytes = {};
};

struct AccountRow {
  const char* key;  ///< in JSON
  const char* name;
  std::optional<std::size_t> bytes;  ///< nothing if the trace does not tell
  const char* meaning;
};

/// The figures of an account, in the order in which every format shows them.
[[nodiscard]] std::vector<AccountRow> rows_of(const Account& account);

/// Nothing unless the heap outside a workspace has grown by enough to matter since it was warm.
[[nodiscard]] std::optional<Finding> judge_heap(const CycleFigures& now);

/// A label must not be able to send commands to a terminal.
[[nodiscard]] std::string printable(std::string text);

[[nodiscard]] std::string to_text(const AccountRow& row);
[[nodiscard]] std::string to_text(const Finding& finding);
[[nodiscard]] std::string to_text(const Account& account);

}  // namespace tenure::detail
