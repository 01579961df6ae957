// The members of Array that work out shapes, strides and offsets.

#include <tenure/array/array.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bitset>
#include <stdexcept>
#include <utility>

#include "array/array_access.hpp"
#include "shape/layout.hpp"

namespace tenure {
namespace {

using detail::ArrayAccess;
using detail::AxisValues;

/// A shape and its strides, to be edited.
struct Axes {
  explicit Axes(const Array& array) : rank(array.rank()) {
    std::copy(array.shape().begin(), array.shape().end(), extents.begin());
    std::copy(array.strides().begin(), array.strides().end(), steps.begin());
  }

  [[nodiscard]] Dims shape() const noexcept { return std::span(extents).first(rank); }
  [[nodiscard]] Dims strides() const noexcept { return std::span(steps).first(rank); }

  std::size_t rank;
  AxisValues extents;
  AxisValues steps;
};

struct ForeignLease final : detail::Lease {
  std::shared_ptr<void> owner;
};

[[noreturn]] void reject(const Array& array, const std::string& problem) {
  throw std::invalid_argument(fmt::format("{} {}", ArrayAccess::describe(array), problem));
}

std::int64_t extent_of(const Array& array, std::size_t axis) {
  if (axis >= array.rank()) {
    reject(array, fmt::format("has no axis {}; give one from 0 and below its rank",
                              static_cast<std::int64_t>(axis)));
  }
  return array.shape()[axis];
}

void check_index(const Array& array, std::size_t axis, std::int64_t index) {
  if (index < 0 || index >= extent_of(array, axis)) {
    reject(array, fmt::format("has no index {} on axis {}; give one from 0 and below that extent",
                              index, axis));
  }
}

}  // namespace

Array Array::wrap(void* first_element, Dims shape, Dims strides, DataType type,
                  std::shared_ptr<void> owner) {
  Array array;
  array.info_ = ArrayAccess::shapes().create_shape_information(shape, strides, 0, 'c', type, false);
  ArrayAccess::checked_bytes(array.info_);
  // Only now are the strides known to match the shape.
  const bool is_packed_as_f = detail::element_wise_stride(shape, strides, 'c') != 1 &&
                              detail::element_wise_stride(shape, strides, 'f') == 1;
  const char order = is_packed_as_f ? 'f' : 'c';
  array.info_ = ArrayAccess::shapes().create_shape_information(
      shape, strides, detail::element_wise_stride(shape, strides, order), order, type, false);
  auto lease = std::make_shared<ForeignLease>();
  lease->data = static_cast<std::byte*>(first_element);
  lease->owner = std::move(owner);
  array.lease_ = std::move(lease);
  if (first_element == nullptr && array.size() != 0) {
    reject(array, "cannot wrap a null pointer; pass the address of its first element");
  }
  return array;
}

Array Array::view(Dims shape, Dims strides, std::int64_t skipped_elements) const {
  ArrayAccess::live_lease(*this);
  Array result;
  result.info_ = ArrayAccess::shapes().create_shape_information(
      shape, strides, detail::element_wise_stride(shape, strides, order()), order(), data_type(),
      false);
  result.lease_ = lease_;
  result.offset_bytes_ = offset_bytes_;
  if (!result.info_.is_empty()) {
    result.offset_bytes_ += skipped_elements * static_cast<std::int64_t>(element_size(data_type()));
  }
  return result;
}

std::int64_t Array::offset_of(Dims index) const {
  if (context().type() == DeviceType::Gpu) reject(*this, "is on a GPU; read a copy: to(Context())");
  if (index.size() != rank()) {
    reject(*this, fmt::format("was given {} indices; give one for each axis", index.size()));
  }
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    check_index(*this, axis, index[axis]);
    offset += index[axis] * strides()[axis];
  }
  return offset;
}

Array Array::slice(std::size_t axis, std::int64_t begin, std::int64_t end,
                   std::int64_t step) const {
  const std::int64_t extent = extent_of(*this, axis);
  if (begin < 0 || begin > end || end > extent || step < 1) {
    reject(*this, fmt::format("has no slice from {} to {} by {} on axis {}; keep 0 <= begin <= end "
                              "<= {}, and a positive step",
                              begin, end, step, axis, extent));
  }
  Axes axes(*this);
  axes.extents[axis] = begin == end ? 0 : (end - begin - 1) / step + 1;
  if (axes.extents[axis] > 1) axes.steps[axis] *= step;
  return view(axes.shape(), axes.strides(), begin * strides()[axis]);
}

Array Array::select(std::size_t axis, std::int64_t index) const {
  check_index(*this, axis, index);
  Axes axes(*this);
  --axes.rank;
  for (std::size_t later = axis; later < axes.rank; ++later) {
    axes.extents[later] = axes.extents[later + 1];
    axes.steps[later] = axes.steps[later + 1];
  }
  return view(axes.shape(), axes.strides(), index * strides()[axis]);
}

Array Array::reshape(Dims shape) const {
  ArrayAccess::live_lease(*this);
  Array result = *this;
  result.info_ = ArrayAccess::shapes().create_shape_information(shape, order(), data_type());
  if (result.size() != size()) {
    reject(*this, fmt::format("cannot take the shape [{}]; keep its {} elements",
                              fmt::join(shape, ", "), size()));
  }
  if (!is_contiguous())
    reject(*this, "is not contiguous, so it cannot be reshaped; dup() it first");
  return result;
}

Array Array::transpose() const {
  AxisValues reversed;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    reversed[axis] = static_cast<std::int64_t>(rank() - 1 - axis);
  }
  return transpose(std::span(reversed).first(rank()));
}

Array Array::transpose(Dims axes) const {
  Axes permuted(*this);
  std::bitset<ShapeInfo::kMaxRank> seen;
  for (std::size_t i = 0; axes.size() == rank() && i < rank(); ++i) {
    const auto axis = static_cast<std::size_t>(axes[i]);
    if (axis >= rank()) break;
    seen.set(axis);
    permuted.extents[i] = shape()[axis];
    permuted.steps[i] = strides()[axis];
  }
  if (axes.size() != rank() || seen.count() != rank()) {
    reject(*this,
           fmt::format("cannot be transposed by [{}]; name each axis once", fmt::join(axes, ", ")));
  }
  return view(permuted.shape(), permuted.strides(), 0);
}

}  // namespace tenure
