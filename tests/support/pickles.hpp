#pragma once

// Pieces of a pickle of protocol 2, for tests that need what PyTorch would not write.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tenure::test::pickled {

inline std::string little_endian(std::uint64_t value, int bytes) {
  std::string result;
  for (int index = 0; index < bytes; ++index) result += static_cast<char>(value >> (8 * index));
  return result;
}

inline std::string integer(std::int64_t value) {
  return "\x8a\x08" + little_endian(static_cast<std::uint64_t>(value), 8);
}

inline std::string text(const std::string& value) {
  return "X" + little_endian(value.size(), 4) + value;
}

inline std::string list(const std::vector<std::string>& members) {
  std::string result = "](";
  for (const std::string& member : members) result += member;
  return result + "e";
}

inline std::string dictionary(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::string result = "}(";
  for (const auto& [key, value] : entries) result += text(key) + value;
  return result + "u";
}

inline std::string file(const std::string& root) { return "\x80\x02" + root + "."; }

}  // namespace tenure::test::pickled
