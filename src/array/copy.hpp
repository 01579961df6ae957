#pragma once

#include <tenure/shape/shape_info.hpp>

namespace tenure::detail {

/// Copies and converts every element of `source` into `target`, which has the same shape, is
/// packed in its own order, and does not overlap it.
void copy_elements(const ShapeInfo& source_info, const void* source, const ShapeInfo& target_info,
                   void* target);

}  // namespace tenure::detail
