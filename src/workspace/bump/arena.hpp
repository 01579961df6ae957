#pragma once

#include <tenure/workspace/bump_cursor.hpp>

#include <memory>

#include "workspace/common/placement.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// ResetPolicy::BlockLeft: every block dies when the scope ends. Both arguments must outlive it.
std::unique_ptr<Placement> make_arena(const Settings& settings, BumpCursor& cursor);

}  // namespace tenure::detail
