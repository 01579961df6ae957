#pragma once

#include <tenure/workspace/bump_cursor.hpp>

#include <memory>

#include "workspace/common/placement.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// ResetPolicy::EndOfBuffer: the offset carries on across cycles and wraps, but never over a block
/// that an array holds or that this cycle handed out. Both arguments must outlive it.
std::unique_ptr<Placement> make_ring(const Settings& settings, BumpCursor& cursor);

}  // namespace tenure::detail
