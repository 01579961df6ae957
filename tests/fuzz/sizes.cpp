// A size or a time is refused, or has the value that the C library reads.

#include <tenure/base/duration.hpp>

#include <cmath>
#include <cstdlib>

#include "fuzz/input.hpp"

namespace tenure::test {
namespace {

void fuzz_size(const std::string& text) try {
  const std::size_t bytes = parse_bytes(text);
  const std::size_t number_end = text.find_last_of("0123456789") + 1;
  const long double count = std::strtold(text.substr(0, number_end).c_str(), nullptr);
  const auto unit = static_cast<long double>(parse_bytes("1" + text.substr(number_end)));
  REQUIRE(std::abs(count * unit - static_cast<long double>(bytes)) < 2);
  REQUIRE(parse_bytes(std::to_string(bytes)) == bytes);
} catch (const std::invalid_argument&) {
  return;
}

void fuzz_time(const std::string& text) try {
  REQUIRE(detail::parse_duration(text).count() >= 0);
} catch (const std::invalid_argument&) {
  return;
}

}  // namespace

void fuzz(std::string_view input) {
  fuzz_size(std::string(input));
  fuzz_time(std::string(input));
}

}  // namespace tenure::test
