#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "journal/format.hpp"

namespace tenure::detail::journal {

/// A journal as it was at one moment. Its parts refer to each other by their indices, and the
/// first frame and node stand for none. Its histories reach to its last update.
struct Journal {
  struct Frame {
    std::string file;
    std::string function;
    std::string code;
    std::uint32_t line = 0;
    bool is_native = false;
    std::uint64_t offset = 0;
    std::uint64_t fingerprint = 0;
  };
  struct Node {
    std::size_t caller = 0;
    std::size_t frame = 0;
  };

  Header header{};
  std::string title;
  std::vector<Frame> frames{1};
  std::vector<Node> nodes{1};
  std::vector<SiteRecord> sites;
  bool is_running = false;
  bool is_torn = false;  ///< it was read up to a record that is cut short or damaged
};

/// Nothing if the header is cut short, damaged, or not yet written. Throws std::invalid_argument
/// for a later version.
[[nodiscard]] std::optional<Journal> parse_journal(std::string_view bytes);

/// The journals of one command.
struct Run {
  std::vector<Journal> journals;  ///< in the order of their starts
  std::size_t runs_in_folder = 1;
  std::size_t unreadable_journals = 0;
  bool may_be_pruned = false;
  /// The latest other run with a process that did not end by itself, counted as below, or 0.
  std::size_t killed_run = 0;
};

/// `path` is a recording's folder, or one journal. Runs count from 1: those that go on, the largest
/// first, and then those that have ended last. Throws std::invalid_argument.
[[nodiscard]] Run read_run(const std::filesystem::path& path, std::size_t number);

}  // namespace tenure::detail::journal
