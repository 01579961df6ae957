#include <tenure/base/bytes.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <stdexcept>

namespace tenure {
namespace {

std::string_view without_blanks(std::string_view text) noexcept {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// Of "e6", as in the 129e6 that Kubernetes allows.
std::optional<std::size_t> power_of_ten(std::string_view digits) {
  constexpr unsigned kMostExponent = 18;
  unsigned exponent = 0;
  const auto parsed = std::from_chars(digits.begin(), digits.end(), exponent);
  if (parsed.ec != std::errc() || parsed.ptr != digits.end() || exponent > kMostExponent) {
    return std::nullopt;
  }
  std::size_t power = 1;
  for (; exponent > 0; --exponent) power *= 10;
  return power;
}

/// `suffix` is all that follows the number.
std::optional<std::size_t> bytes_in_unit(std::string_view suffix) {
  if (suffix.size() > 1 && (suffix.front() == 'e' || suffix.front() == 'E')) {
    if (const auto power = power_of_ten(suffix.substr(1))) return power;
  }
  std::string unit(without_blanks(suffix));
  for (char& letter : unit) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  if (unit.empty() || unit == "b") return 1;
  const std::size_t prefix = std::string_view("kmgtpe").find(unit.front());
  const std::string_view rest = std::string_view(unit).substr(1);
  const bool is_binary = rest.empty() || rest == "i" || rest == "ib";
  if (prefix == std::string_view::npos || (!is_binary && rest != "b")) return std::nullopt;
  std::size_t bytes = 1;
  for (std::size_t power = 0; power <= prefix; ++power) bytes *= is_binary ? 1024 : 1000;
  return bytes;
}

/// In integers, so that "0.3MB" is exactly 300,000.
std::optional<std::size_t> try_parse_bytes(std::string_view text) {
  constexpr std::size_t kMost = SIZE_MAX / 2;
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto unit = bytes_in_unit(text.substr(number.size()));
  const std::string_view whole = number.substr(0, number.find('.'));
  const std::string_view fraction = number.substr(std::min(whole.size() + 1, number.size()));
  // Without a unit, a point more likely marks thousands than a fraction of a byte.
  if (!unit || (whole != number && (*unit == 1 || fraction.empty()))) return std::nullopt;

  std::size_t count = 0;
  if (std::from_chars(whole.begin(), whole.end(), count).ec != std::errc() ||
      count > kMost / *unit || fraction.find('.') != std::string_view::npos) {
    return std::nullopt;
  }
  std::size_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    part = (part + static_cast<std::size_t>(*digit - '0') * *unit) / 10;
  }
  const std::size_t bytes = count * *unit + part;
  return bytes <= kMost ? std::optional(bytes) : std::nullopt;
}

}  // namespace

std::string format_bytes(std::size_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1023.95; ++unit) value /= 1024;  // what would round to 1024.0 moves up too
  return fmt::format("{:.1f} {}", value, kUnits.at(unit));
}

std::size_t parse_bytes(std::string_view text) {
  if (const auto bytes = try_parse_bytes(without_blanks(text))) return *bytes;
  throw std::invalid_argument(
      fmt::format("'{}' is not a size; write it like 1048576, 512MB (powers of 1,000), or 2g, 2Gi "
                  "or 1.5GiB (powers of 1,024)",
                  text));
}

}  // namespace tenure
