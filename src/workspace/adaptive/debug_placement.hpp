#pragma once

#include <memory>

#include "workspace/common/placement.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// An adaptive workspace in a debug mode: the same lifetimes, with each block a heap allocation of
/// its own.
std::unique_ptr<Placement> make_debug_placement(const Settings& settings);

}  // namespace tenure::detail
