#include <tenure/base/bytes.hpp>

#include <gtest/gtest.h>

#include <cstdint>

#include "support/errors.hpp"

namespace tenure {
namespace {

TEST(FormatBytes, PicksTheUnitThatKeepsTheNumberShort) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(format_bytes(SIZE_MAX), "16.0 EiB");
}

TEST(ParseBytes, IsExactInDecimalAndBinaryUnits) {
  EXPECT_EQ(parse_bytes("0"), 0);
  EXPECT_EQ(parse_bytes("12 B"), 12);
  EXPECT_EQ(parse_bytes(" 1.5 KiB\r\n"), 1536);
  EXPECT_EQ(parse_bytes("4.35mb"), 4'350'000);
  EXPECT_EQ(parse_bytes("0.001KIB"), 1);
  EXPECT_EQ(parse_bytes("9223372036854775807"), SIZE_MAX / 2);
  EXPECT_EQ(parse_bytes("7.99999999999999999999EiB"), SIZE_MAX / 2);
}

TEST(ParseBytes, TakesABareLetterAsAPowerOf1024) {
  for (const char* text : {"2g", "2G", "2Gi", "2gi", "2 G", "2048m", "2048Mi", "2097152k"}) {
    EXPECT_EQ(parse_bytes(text), std::size_t{2} << 30) << text;
  }
  EXPECT_EQ(parse_bytes("1.5G"), std::size_t{3} << 29);
  EXPECT_EQ(parse_bytes("2T"), std::size_t{2} << 40);
  EXPECT_EQ(parse_bytes("1E"), std::size_t{1} << 60);
  EXPECT_EQ(parse_bytes("2gb"), 2'000'000'000);
}

TEST(ParseBytes, TakesAnExponentAsKubernetesDoes) {
  EXPECT_EQ(parse_bytes("129e6"), 129'000'000);
  EXPECT_EQ(parse_bytes("1.5E9"), 1'500'000'000);
  EXPECT_EQ(parse_bytes("9e18"), 9'000'000'000'000'000'000U);
}

TEST(ParseBytes, RefusesWhatIsAmbiguousOrTooLarge) {
  for (const char* text :
       {"",        " ",    "-1",    "1.024", "1,024", "1.5B",  "1.GiB",
        "1.2.3MB", "1i",   "1Gbi",  "GiB",   "1e-3",  "1e19",  "10e18",
        "1e6MB",   "1 e6", "1 000", "8E",    "8EiB",  "9.3EB", "99999999999999999999"}) {
    EXPECT_ERROR(parse_bytes(text), std::invalid_argument, "is not a size", "1.5GiB",
                 "powers of 1,024")
        << text;
  }
}

}  // namespace
}  // namespace tenure
