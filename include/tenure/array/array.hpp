#pragma once

#include <tenure/base/api.h>
#include <tenure/base/call_site.hpp>
#include <tenure/device/context.hpp>
#include <tenure/device/gpu.hpp>
#include <tenure/shape/data_type.hpp>
#include <tenure/shape/dims.hpp>
#include <tenure/shape/shape_info.hpp>
#include <tenure/workspace/workspace.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tenure {
namespace detail {
class Lease;
struct ArrayAccess;
}  // namespace detail

/// A typed, shaped, counted handle on a block. Copies and views share the elements, and the block
/// is freed with the last of them. It does no arithmetic.
///
/// An array from a bump workspace goes *stale* when that scope ends: whatever would reach its
/// elements then throws ScopeError. Bad shapes, axes and types throw std::invalid_argument.
class TENURE_API Array {
 public:
  /// Holds nothing, like a moved-from array. It is not valid, and using it throws.
  Array() noexcept = default;

  /// Uninitialised elements from the current workspace or, with none, from the heap of the current
  /// Context.
  [[nodiscard]] static Array empty(Dims shape, DataType type, char order = 'c',
                                   CallSite site = CallSite::here());
  [[nodiscard]] static Array zeros(Dims shape, DataType type, char order = 'c',
                                   CallSite site = CallSite::here());

  /// A detached array over elements in RAM that someone else made, without copying them. `strides`
  /// count elements and may be negative. `owner` is released with the last handle.
  [[nodiscard]] static Array wrap(void* first_element, Dims shape, Dims strides, DataType type,
                                  std::shared_ptr<void> owner);

  [[nodiscard]] const ShapeInfo& shape_info() const;
  [[nodiscard]] std::span<const std::int64_t> shape() const { return shape_info().shape(); }
  [[nodiscard]] std::span<const std::int64_t> strides() const { return shape_info().strides(); }
  [[nodiscard]] std::size_t rank() const { return shape_info().rank(); }
  [[nodiscard]] std::int64_t size() const { return shape_info().size(); }
  [[nodiscard]] std::size_t size_bytes() const;
  [[nodiscard]] DataType data_type() const { return shape_info().data_type(); }
  [[nodiscard]] char order() const { return shape_info().order(); }
  [[nodiscard]] Context context() const;

  /// Whether the elements are packed, without gaps, in this array's order.
  [[nodiscard]] bool is_contiguous() const;
  /// Whether the elements came from a workspace. An array without elements never did.
  [[nodiscard]] bool is_attached() const noexcept;
  /// False if the array is stale or holds nothing.
  [[nodiscard]] bool is_valid() const noexcept;
  /// Null if the array is detached or its workspace has gone.
  [[nodiscard]] Workspace* workspace() const noexcept;

  /// The first element; `strides` lead to the others. T must match the data type.
  template <class T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(typed_data(data_type_of<T>()));
  }
  /// The same for any type, as Float16 and BFloat16 need.
  [[nodiscard]] void* data() const;

  /// Lets someone else's stream use an array on a GPU: it waits for what the current one has
  /// queued. It may be destroyed at any time, so unless it is the default one, reusing the block
  /// waits for the whole device. For a stream of your own, `record_stream` is cheaper.
  void share_with(Stream stream) const;

  /// One element in RAM, with its index checked. For loops, use `data`.
  template <class T>
  [[nodiscard]] T& at(Dims index) const {
    T* const first = data<T>();
    return first[offset_of(index)];
  }

  // Views. They share the elements, never copy, and keep this array's order.

  /// The indices `begin`, `begin + step`, ... before `end` along one axis.
  [[nodiscard]] Array slice(std::size_t axis, std::int64_t begin, std::int64_t end,
                            std::int64_t step = 1) const;
  /// One index along an axis, which is dropped.
  [[nodiscard]] Array select(std::size_t axis, std::int64_t index) const;
  /// The same elements, in this array's order. It must be contiguous; `dup` makes it so.
  [[nodiscard]] Array reshape(Dims shape) const;
  /// The axes reversed.
  [[nodiscard]] Array transpose() const;
  /// Axis i of the result is axis `axes[i]` of this array.
  [[nodiscard]] Array transpose(Dims axes) const;

  // Copies. Each is contiguous, and keeps the order unless it is given one. Within one GPU, a plain
  // copy is queued on the current stream. Any other has finished when it returns.

  /// A copy in the current workspace.
  [[nodiscard]] Array dup(CallSite site = CallSite::here()) const;
  [[nodiscard]] Array dup(char order, CallSite site = CallSite::here()) const;

  /// A converted copy in the current workspace, or this array if it has that type. Floats round to
  /// nearest; as integers they truncate and saturate, and NaN is 0. Integers wrap.
  [[nodiscard]] Array cast(DataType type, CallSite site = CallSite::here()) const;

  /// This array if it is on that context. Otherwise a copy there: in the current workspace if that
  /// is the context's, or else on its heap.
  [[nodiscard]] Array to(Context target, CallSite site = CallSite::here()) const;

  /// A copy on the heap, or this array if it is detached.
  [[nodiscard]] Array detach(CallSite site = CallSite::here()) const;

  /// `leverage_to` the workspace that was current before this one, or `detach` if there was none.
  [[nodiscard]] Array leverage(CallSite site = CallSite::here()) const;

  /// A copy in `target`, or this array if it is already there or is detached. A bump workspace must
  /// be open on this thread.
  [[nodiscard]] Array leverage_to(Workspace& target, CallSite site = CallSite::here()) const;

  /// `leverage_to` if `target` is open on this thread, and `detach` otherwise.
  [[nodiscard]] Array leverage_or_detach(Workspace& target, CallSite site = CallSite::here()) const;

  /// A copy in the current workspace, even of a detached array. With none current, this array, or
  /// `detach` if that is asked for.
  [[nodiscard]] Array migrate(bool detach_if_none = false, CallSite site = CallSite::here()) const;

 private:
  friend struct detail::ArrayAccess;

  void* typed_data(DataType type) const;
  std::int64_t offset_of(Dims index) const;
  Array view(Dims shape, Dims strides, std::int64_t skipped_elements) const;

  std::shared_ptr<detail::Lease> lease_;
  ShapeInfo info_;
  std::int64_t offset_bytes_ = 0;
};

}  // namespace tenure
