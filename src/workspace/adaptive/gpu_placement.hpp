#pragma once

#include <memory>

#include "workspace/common/placement.hpp"
#include "workspace/common/settings.hpp"

namespace tenure::detail {

/// The adaptive placement on a GPU, where each stream has a pool of its own. `settings` must
/// outlive it.
std::unique_ptr<Placement> make_gpu_placement(const Settings& settings);

}  // namespace tenure::detail
