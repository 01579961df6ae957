#include "array/copy.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

#include "array/half.hpp"
#include "shape/layout.hpp"

namespace tenure::detail {
namespace {

/// In the order of DataType.
using Elements =
    std::tuple<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
               std::uint16_t, std::uint32_t, std::uint64_t, Half<10>, Half<7>, float, double>;
constexpr std::size_t kTypes = std::tuple_size_v<Elements>;

template <class To, class From>
To convert(From value) noexcept {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(value.value());
  } else if constexpr (std::is_class_v<To>) {
    return To::from(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Writes `count` packed elements from ones that are `step` apart.
using RowCopy = void (*)(const std::byte* source, std::int64_t step, std::byte* target,
                         std::int64_t count);

template <class To, class From>
void copy_row(const std::byte* source, std::int64_t step, std::byte* target, std::int64_t count) {
  // An uninitialised Bool may hold any byte, which is no valid bool.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
  for (std::int64_t i = 0; i < count; ++i) {
    Stored element;  // by memcpy, because a workspace may align to less than the element's size
    std::memcpy(&element, source + i * step * std::int64_t{sizeof element}, sizeof element);
    const To converted = convert<To>(static_cast<From>(element));
    std::memcpy(target + i * std::int64_t{sizeof converted}, &converted, sizeof converted);
  }
}

template <std::size_t... Pair>
constexpr std::array<RowCopy, sizeof...(Pair)> row_copies(std::index_sequence<Pair...> /*pairs*/) {
  return {copy_row<std::tuple_element_t<Pair / kTypes, Elements>,
                   std::tuple_element_t<Pair % kTypes, Elements>>...};
}

constexpr auto kRowCopies = row_copies(std::make_index_sequence<kTypes * kTypes>());

}  // namespace

void copy_elements(const ShapeInfo& source_info, const void* source, const ShapeInfo& target_info,
                   void* target) {
  if (source_info.is_empty()) return;
  const DataType from = source_info.data_type();
  const DataType to = target_info.data_type();
  const auto source_bytes = static_cast<std::int64_t>(element_size(from));
  const auto target_bytes = static_cast<std::int64_t>(element_size(to));

  // The source's axes as the target visits them, fastest first, merged where they run on.
  AxisValues extents{1};
  AxisValues steps{1};
  std::size_t axes = 0;
  const std::size_t rank = source_info.rank();
  for (std::size_t i = 0; i < rank; ++i) {
    const std::size_t axis = nth_fastest(i, rank, target_info.order());
    const std::int64_t extent = source_info.shape()[axis];
    const std::int64_t step = source_info.strides()[axis];
    if (extent == 1) continue;
    if (axes > 0 && step == steps[axes - 1] * extents[axes - 1]) {
      extents[axes - 1] *= extent;
    } else {
      extents[axes] = extent;
      steps[axes++] = step;
    }
  }

  const RowCopy copy =
      kRowCopies[static_cast<std::size_t>(to) * kTypes + static_cast<std::size_t>(from)];
  auto* out = static_cast<std::byte*>(target);
  AxisValues index{};
  std::int64_t offset = 0;
  for (std::int64_t row = 0; row < source_info.size() / extents[0]; ++row) {
    const std::byte* const in = static_cast<const std::byte*>(source) + offset * source_bytes;
    if (from == to && steps[0] == 1) {
      std::memcpy(out, in, static_cast<std::size_t>(extents[0] * source_bytes));
    } else {
      copy(in, steps[0], out, extents[0]);
    }
    out += extents[0] * target_bytes;
    for (std::size_t axis = 1; axis < axes; ++axis) {
      offset += steps[axis];
      if (++index[axis] < extents[axis]) break;
      offset -= steps[axis] * std::exchange(index[axis], 0);
    }
  }
}

}  // namespace tenure::detail
