#pragma once

#include <vector>

#include "device/extent.hpp"

namespace tenure::preload {

/// Whether the program has made a workspace of its own.
[[nodiscard]] bool has_offered_blocks() noexcept;
/// Puts the blocks of such workspaces in the list, or leaves it as it is if they are busy.
void list_offered_blocks(std::vector<detail::Extent>& blocks) noexcept;

}  // namespace tenure::preload
