#pragma once

// The rules by which a recording learns what holds its blocks.

#include <tenure/workspace/host_recording.hpp>

#include <cstdint>
#include <span>

#include "trace/holders.hpp"

namespace tenure::detail {

/// What holds a block, given all arrays in order of address. A graph keeps most of its tensors
/// where the interpreter cannot see them, so `unseen` is the answer if no array lies in the block.
[[nodiscard]] Holder holder_of(std::uintptr_t address, std::size_t bytes,
                               std::span<const HeldArray> arrays, Holder unseen);

}  // namespace tenure::detail
