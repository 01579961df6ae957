#pragma once

// What `malloc`, `mmap` and their kin tell the recorder. A large block is always recorded, and a
// small one by chance.

#include <cstddef>

#include "device/extent.hpp"
#include "preload/record/recording.hpp"
#include "record/byte_sampler.hpp"
#include "record/live_blocks.hpp"

namespace tenure::preload {

inline constexpr std::size_t kLeastRecordedBytes = std::size_t{64} << 10;

[[gnu::tls_model("initial-exec")]] inline constinit thread_local detail::journal::ByteSampler
    small_block_sampler;

/// With the header and the rounding that glibc adds.
constexpr std::size_t footprint_of(std::size_t bytes) noexcept {
  return (bytes + 23) & ~std::size_t{15};
}

/// It returns the block, so that it can be the caller's last call.
void* record_block(void* block, std::size_t bytes, const void* caller, Charge replaced) noexcept;
Charge take_recorded(const void* block, bool keeps_count) noexcept;

/// Call with a new block, which may be null, and the charge of the one that it replaces.
[[gnu::always_inline]] inline void* recorded(void* block, std::size_t bytes, const void* caller,
                                             Charge replaced = {}) noexcept {
  if (bytes >= kLeastRecordedBytes || small_block_sampler.is_due_after(footprint_of(bytes)) ||
      replaced.site != 0) [[unlikely]]
    return record_block(block, bytes, caller, replaced);
  return block;
}

/// Call before a block is freed. If it is resized instead, pass the result on.
[[gnu::always_inline]] inline Charge unrecord(const void* block, bool is_resized = false) noexcept {
  if (detail::journal::LiveBlocks::may_have(block)) [[unlikely]]
    return take_recorded(block, is_resized);
  return {};
}

/// While this is set, the thread's new mappings hold blocks that are recorded by themselves.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool is_mapping_arena = false;

/// These take the arguments and the results of the calls.
void record_mapping(void* mapped, std::size_t bytes, int protection, int flags,
                    const void* caller) noexcept;
Charge unrecord_mappings(void* first, std::size_t bytes, bool is_resized = false) noexcept;
void record_remapping(void* first, std::size_t bytes, const void* caller, Charge replaced) noexcept;

}  // namespace tenure::preload
