#include <tenure/array/array.hpp>

#include <fmt/format.h>

#include <stdexcept>

#include "array/array_access.hpp"
#include "array/transfer.hpp"
#include "base/fork.hpp"
#include "workspace/scope_stack.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure {

using detail::ArrayAccess;
using detail::Contents;
using detail::ScopeStack;
using detail::WorkspaceState;

ShapeInfoProvider& ArrayAccess::shapes() { return process_wide<ShapeInfoProvider>(); }

std::size_t ArrayAccess::checked_bytes(const ShapeInfo& info) {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(info.size(), element_size(info.data_type()), &bytes)) {
    throw std::invalid_argument(
        fmt::format("an array {} overflows a 64-bit byte count; make it smaller", to_string(info)));
  }
  return static_cast<std::size_t>(bytes);
}

Array ArrayAccess::make(WorkspaceState* workspace, Context context, Dims shape, DataType type,
                        char order, Contents contents, CallSite site) {
  Array array;
  array.info_ = shapes().create_shape_information(shape, order, type);
  array.lease_ = make_lease(workspace, context, checked_bytes(array.info_), contents, site);
  return array;
}

Array ArrayAccess::copy(WorkspaceState* workspace, const Array& source, DataType type, char order,
                        CallSite site) {
  live_lease(source);
  Array target =
      make(workspace, source.context(), source.shape(), type, order, Contents::Uninitialized, site);
  transfer_elements(source, target);
  return target;
}

detail::Lease& ArrayAccess::live_lease(const Array& array) {
  (void)array.shape_info();
  if (array.lease_->is_stale()) array.lease_->throw_stale(describe(array));
  return *array.lease_;
}

std::string ArrayAccess::describe(const Array& array) {
  return "an array " + to_string(array.shape_info());
}

Array Array::empty(Dims shape, DataType type, char order, CallSite site) {
  return ArrayAccess::make(ScopeStack::current(), Context::current(), shape, type, order,
                           Contents::Uninitialized, site);
}

Array Array::zeros(Dims shape, DataType type, char order, CallSite site) {
  return ArrayAccess::make(ScopeStack::current(), Context::current(), shape, type, order,
                           Contents::Zeros, site);
}

const ShapeInfo& Array::shape_info() const {
  if (!lease_) {
    throw std::invalid_argument(
        "an Array holds nothing, because it is new or was moved from; assign one to it first");
  }
  return info_;
}

std::size_t Array::size_bytes() const {
  return static_cast<std::size_t>(size()) * element_size(data_type());
}

Context Array::context() const {
  (void)shape_info();
  return lease_->context;
}

bool Array::is_contiguous() const { return size() == 0 || info_.element_wise_stride() == 1; }

bool Array::is_attached() const noexcept { return lease_ && lease_->is_attached; }

bool Array::is_valid() const noexcept { return lease_ && !lease_->is_stale(); }

Workspace* Array::workspace() const noexcept {
  const auto state = lease_ ? lease_->workspace.lock() : nullptr;
  return state ? state->handle.load() : nullptr;
}

void* Array::data() const { return ArrayAccess::live_lease(*this).data + offset_bytes_; }

void* Array::typed_data(DataType type) const {
  void* const first = data();
  if (type != info_.data_type()) {
    throw std::invalid_argument(
        fmt::format("{} cannot be read as {}; use its own type, or cast() it",
                    ArrayAccess::describe(*this), to_string(type)));
  }
  return first;
}

Array Array::dup(CallSite site) const { return dup(order(), site); }

Array Array::dup(char order, CallSite site) const {
  return ArrayAccess::copy(ScopeStack::current(), *this, data_type(), order, site);
}

Array Array::cast(DataType type, CallSite site) const {
  ArrayAccess::live_lease(*this);
  if (type == data_type()) return *this;
  return ArrayAccess::copy(ScopeStack::current(), *this, type, order(), site);
}

Array Array::to(Context target, CallSite site) const {
  if (ArrayAccess::live_lease(*this).context == target) return *this;
  WorkspaceState* workspace = ScopeStack::current();
  if (workspace != nullptr && workspace->configuration.context != target) workspace = nullptr;
  Array copy = ArrayAccess::make(workspace, target, shape(), data_type(), order(),
                                 Contents::Uninitialized, site);
  detail::transfer_elements(*this, copy);
  return copy;
}

Array Array::detach(CallSite site) const {
  if (!ArrayAccess::live_lease(*this).is_attached) return *this;
  return ArrayAccess::copy(nullptr, *this, data_type(), order(), site);
}

Array Array::leverage(CallSite site) const {
  const WorkspaceState* const outer = ScopeStack::previous();
  Workspace* const target = outer != nullptr ? outer->handle.load() : nullptr;
  return target != nullptr ? leverage_or_detach(*target, site) : detach(site);
}

Array Array::leverage_to(Workspace& target, CallSite site) const {
  if (!ArrayAccess::live_lease(*this).is_attached || workspace() == &target) return *this;
  return ArrayAccess::copy(&WorkspaceState::of(target), *this, data_type(), order(), site);
}

Array Array::leverage_or_detach(Workspace& target, CallSite site) const {
  return target.is_open() ? leverage_to(target, site) : detach(site);
}

Array Array::migrate(bool detach_if_none, CallSite site) const {
  ArrayAccess::live_lease(*this);
  if (ScopeStack::current() != nullptr) return dup(site);
  return detach_if_none ? detach(site) : *this;
}

}  // namespace tenure
