#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "journal/reader.hpp"

namespace tenure::detail::job {

/// Somewhere in a program's code. For native code without lines, the file is the binary.
struct Place {
  std::string file;
  std::string function;
  std::string code;
  std::uint32_t line = 0;
  bool is_native = false;

  auto operator<=>(const Place&) const = default;
};

/// Names the native frames of journals, from binaries that are still as they were recorded.
/// Functions come from their tables of symbols, and lines from `addr2line` if that is installed.
class Symbols {
 public:
  /// Looks up all that it has not seen before, with one look at each binary.
  void learn(const journal::Run& run);

  /// The outermost first, for a frame with inlined calls. A native frame must have been learnt.
  [[nodiscard]] std::vector<Place> places_of(const journal::Journal::Frame& frame) const;

 private:
  /// By the path and the fingerprint of a binary, and then by the offset in it.
  std::map<std::pair<std::string, std::uint64_t>, std::map<std::uint64_t, std::vector<Place>>>
      known_;
};

}  // namespace tenure::detail::job
