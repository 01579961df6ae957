// ND4J's words are refused, or give a layout that its own words give again.

#include <optional>
#include <vector>

#include "fuzz/input.hpp"

namespace tenure::test {
namespace {

/// Mostly small, and otherwise any.
std::int64_t take_word(std::string_view& input) {
  const auto small = take<std::int8_t>(input);
  return small > 100 ? take<std::int64_t>(input) : small;
}

void check_layout(ShapeInfoProvider& shapes, const ShapeInfo& info, Dims shape) {
  REQUIRE(std::ranges::equal(info.shape(), shape));
  REQUIRE(info.words().size() == 2 * shape.size() + 4 && info.size() >= 0);
  REQUIRE(!to_string(info).empty());
  REQUIRE(shapes.create_shape_information(info.shape(), info.strides(), info.element_wise_stride(),
                                          info.order(), info.extras()) == info);
}

}  // namespace

void fuzz(std::string_view input) {
  constexpr std::size_t kCacheBytes = 8192;
  static ShapeInfoProvider shapes(kCacheBytes);
  const int overload = take<std::uint8_t>(input) % 4;
  const auto order = take<char>(input);
  const auto type = static_cast<DataType>(take<std::uint8_t>(input));
  std::vector<std::int64_t> shape(take<std::uint8_t>(input) % 40);
  std::vector<std::int64_t> strides(shape.size());
  for (std::int64_t& word : shape) word = take_word(input);
  for (std::int64_t& word : strides) word = take_word(input);
  const std::int64_t step = take_word(input);

  ShapeInfo info;
  try {
    info = overload == 0 ? shapes.create_shape_information(shape, order, type)
           : overload == 1
               ? shapes.create_shape_information(shape, strides, step, order, take_word(input))
               : shapes.create_shape_information(shape, strides, step, order, type, overload == 3);
  } catch (const std::invalid_argument&) {
    return;
  }
  check_layout(shapes, info, shape);
  REQUIRE(shapes.cached_bytes() <= kCacheBytes);
}

}  // namespace tenure::test
