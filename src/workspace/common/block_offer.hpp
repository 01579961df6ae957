#pragma once

// Under `tenure run --share`, a program's own workspaces live in another library than the one that
// shares. The two may be of different releases, so only plain types pass between them.

#include <cstddef>
#include <cstdint>

namespace tenure::detail {

using TakeBlock = void(void* taker, std::uintptr_t address, std::size_t bytes) noexcept;
/// Calls `take` for each live block in RAM. Returns false if it cannot just now.
using ListBlocks = bool(TakeBlock* take, void* taker) noexcept;
/// The library behind `tenure run --share` exports such a function as `tenure_detail_offer_blocks`.
using OfferBlocks = void(ListBlocks* list) noexcept;

}  // namespace tenure::detail
