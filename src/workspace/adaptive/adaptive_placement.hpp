#pragma once

#include <memory>

#include "workspace/common/placement.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// Blocks that are valid until they are freed, on pages that follow them. `settings` must outlive
/// it.
std::unique_ptr<Placement> make_adaptive_placement(const Settings& settings);

}  // namespace tenure::detail
