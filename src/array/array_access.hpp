#pragma once

#include <tenure/array/array.hpp>
#include <tenure/shape/shape_info_provider.hpp>

#include <string>

#include "workspace/make_lease.hpp"

namespace tenure::detail {

/// What the library, and only the library, may do with an Array.
struct ArrayAccess {
  /// The provider of every array's ShapeInfo.
  static ShapeInfoProvider& shapes();
  /// Throws std::invalid_argument if the type has no fixed size, or the count overflows.
  static std::size_t checked_bytes(const ShapeInfo& info);

  /// A packed array in `workspace` or, if that is null, on the heap of `context`.
  static Array make(WorkspaceState* workspace, Context context, Dims shape, DataType type,
                    char order, Contents contents, CallSite site);

  /// A packed copy in `workspace` or, if that is null, on the heap of the source's context.
  static Array copy(WorkspaceState* workspace, const Array& source, DataType type, char order,
                    CallSite site);

  /// Throws ScopeError if the array is stale.
  static Lease& live_lease(const Array& array);

  static std::shared_ptr<Lease>& lease_of(Array& array) noexcept { return array.lease_; }

  /// "an array FLOAT32[2, 3]".
  static std::string describe(const Array& array);
};

}  // namespace tenure::detail
