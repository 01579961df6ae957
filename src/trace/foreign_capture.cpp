#include "trace/foreign_capture.hpp"

#include <fmt/format.h>

namespace tenure::detail {
namespace {

/// memray compresses with lz4, which keeps the first bytes as they are, behind its own header.
bool starts_as_memray(std::string_view start) {
  constexpr std::string_view kMagic("memray\0", 7);
  constexpr std::size_t kLongestLz4Start = 40;
  return start.starts_with(kMagic) ||
         (start.starts_with("\x04\x22\x4d\x18") &&
          start.substr(0, kLongestLz4Start).find(kMagic) != std::string_view::npos);
}

/// A line of versions in hex, such as `v 10400 3`, and then one that names the program.
bool starts_as_heaptrack(std::string_view start) {
  if (!start.starts_with("v ")) return false;
  const std::size_t end = start.find_first_not_of("0123456789abcdef ", 2);
  if (end == std::string_view::npos || end < 7) return false;
  return start.substr(end).starts_with("\nX ") || start.substr(end).starts_with("\nx ");
}

}  // namespace

void refuse_foreign_capture(const InputFile& file, std::string_view start) {
  const auto refuse = [&](std::string_view tool, std::string_view command) {
    file.refuse(fmt::format(
        "this is a capture of {}, which Tenure does not read; open it with `{}`, or record the "
        "program with `tenure run --record DIR`",
        tool, command));
  };
  if (starts_as_memray(start)) refuse("memray", "memray flamegraph");
  if (starts_as_heaptrack(start)) refuse("heaptrack", "heaptrack --analyze");
}

}  // namespace tenure::detail
