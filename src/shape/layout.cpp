#include "shape/layout.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "shape/type_bits.hpp"

namespace tenure::detail {
namespace {

[[noreturn]] void reject(Dims shape, std::string_view reason) {
  throw std::invalid_argument(fmt::format("the shape [{}] {}", fmt::join(shape, ", "), reason));
}

std::int64_t checked_size(Dims shape, char order) {
  if (shape.size() > ShapeInfo::kMaxRank) {
    throw std::invalid_argument(fmt::format("a shape has {} axes, and the most is {}; merge some",
                                            shape.size(), ShapeInfo::kMaxRank));
  }
  if (order != 'c' && order != 'f') {
    throw std::invalid_argument(fmt::format("'{}' is not an order; use 'c' or 'f'", order));
  }
  std::int64_t size = 1;
  bool overflows = false;
  bool is_empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) reject(shape, "has a negative dimension; each must be 0 or more");
    overflows |= __builtin_mul_overflow(size, extent, &size);
    is_empty |= extent == 0;
  }
  if (overflows && !is_empty) reject(shape, "overflows a 64-bit element count; make it smaller");
  return size;
}

void check_strides(Dims shape, Dims strides, bool is_empty) {
  if (strides.size() != shape.size()) {
    reject(shape, fmt::format("has {} strides; give one for each axis", strides.size()));
  }
  if (is_empty) return;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    std::int64_t& bound = strides[axis] < 0 ? lowest : highest;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(bound, reach, &bound)) {
      reject(shape,
             fmt::format("overflows a 64-bit offset with the strides [{}]; make them smaller",
                         fmt::join(strides, ", ")));
    }
  }
}

}  // namespace

Layout::Layout(Dims shape, char order, DataType type)
    : rank_(shape.size()), type_(type), size_(checked_size(shape, order)) {
  AxisValues strides;
  std::int64_t stride = size_ == 0 ? 0 : 1;
  for (std::size_t i = 0; i < rank_; ++i) {
    const std::size_t axis = nth_fastest(i, rank_, order);
    strides[axis] = stride;
    stride *= shape[axis];
  }
  write(shape, std::span(strides).first(rank_), 1, order, type_bits(type));
}

Layout::Layout(Dims shape, Dims strides, std::int64_t element_wise_stride, char order,
               std::int64_t extras)
    : rank_(shape.size()), type_(type_from_extras(extras)), size_(checked_size(shape, order)) {
  if ((extras & kEmptyBit) != 0) size_ = 0;
  check_strides(shape, strides, size_ == 0);
  write(shape, strides, std::max<std::int64_t>(element_wise_stride, 0), order, extras);
  const Layout packed(shape, order, type_);
  is_packed_ = std::equal(words().begin(), words().end(), packed.words_.begin());
}

void Layout::write(Dims shape, Dims strides, std::int64_t element_wise_stride, char order,
                   std::int64_t extras) noexcept {
  if (size_ == 0) {
    extras |= kEmptyBit;
    element_wise_stride = std::find(shape.begin(), shape.end(), 0) == shape.end() ? 1 : 0;
  }
  words_[0] = static_cast<std::int64_t>(rank_);
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    words_[1 + axis] = shape[axis];
    words_[1 + rank_ + axis] = size_ == 0 ? 0 : strides[axis];
  }
  words_[2 * rank_ + 1] = extras;
  words_[2 * rank_ + 2] = element_wise_stride;
  words_[2 * rank_ + 3] = rank_ == 0 ? 'c' : static_cast<unsigned char>(order);
}

std::int64_t element_wise_stride(Dims shape, Dims strides, char order) noexcept {
  std::int64_t step = 1;
  std::int64_t elements_inside = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t axis = nth_fastest(i, shape.size(), order);
    if (shape[axis] == 0) return 0;
    if (shape[axis] == 1) continue;
    if (elements_inside == 1) step = strides[axis];
    if (strides[axis] != step * elements_inside) return 0;
    elements_inside *= shape[axis];
  }
  return step;
}

}  // namespace tenure::detail
