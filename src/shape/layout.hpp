#pragma once

#include <tenure/shape/data_type.hpp>
#include <tenure/shape/dims.hpp>
#include <tenure/shape/shape_info.hpp>

#include <array>
#include <cstdint>
#include <span>

namespace tenure::detail {

/// One number per axis, on the stack.
using AxisValues = std::array<std::int64_t, ShapeInfo::kMaxRank>;

/// A shape's words, checked and in their normal form. Bad input throws std::invalid_argument.
class Layout {
 public:
  /// Packed.
  Layout(Dims shape, char order, DataType type);
  Layout(Dims shape, Dims strides, std::int64_t element_wise_stride, char order,
         std::int64_t extras);

  [[nodiscard]] std::span<const std::int64_t> words() const noexcept {
    return {words_.data(), 2 * rank_ + 4};
  }
  [[nodiscard]] DataType type() const noexcept { return type_; }
  [[nodiscard]] std::int64_t size() const noexcept { return size_; }
  /// Whether the first constructor would give the same words.
  [[nodiscard]] bool is_packed() const noexcept { return is_packed_; }

 private:
  void write(Dims shape, Dims strides, std::int64_t element_wise_stride, char order,
             std::int64_t extras) noexcept;

  std::array<std::int64_t, 2 * ShapeInfo::kMaxRank + 4> words_;
  std::size_t rank_;
  DataType type_;
  std::int64_t size_;
  bool is_packed_ = true;
};

/// The one step that visits a view's elements in the given order, or 0 if there is none.
std::int64_t element_wise_stride(Dims shape, Dims strides, char order) noexcept;

/// The i-th axis, counting from the one that varies fastest.
inline std::size_t nth_fastest(std::size_t i, std::size_t rank, char order) noexcept {
  return order == 'f' ? i : rank - 1 - i;
}

}  // namespace tenure::detail
