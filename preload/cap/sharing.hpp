#pragma once

// What `--share` adds to a process: a thread that shares its blocks, and when that is to look.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

#include "workspace/common/request.hpp"

namespace tenure::detail {
class ShareIndex;
}  // namespace tenure::detail

namespace tenure::preload {

/// Null in a process that does not share.
inline constinit detail::ShareIndex* share_index = nullptr;
[[nodiscard]] inline bool is_sharing_on() noexcept { return share_index != nullptr; }

/// Call at the start, once the process has its Cap.
void start_sharing(std::uint64_t job) noexcept;

// For the program's calls of the malloc family. They keep errno.

/// Starts a block where all of its pieces can be shared, and can have huge pages if they need them.
[[nodiscard]] detail::Request placed_for_sharing(detail::Request request) noexcept;
/// Call after a large request. If the process has grown enough, it waits until what has been filled
/// is shared.
void share_if_grown() noexcept;
/// The same for a long read, which has filled so much more.
void share_if_filled(std::size_t bytes) noexcept;
[[nodiscard]] bool may_be_shared(const void* block) noexcept;
/// Call before such a block is freed.
void unshare_block(const void* block) noexcept;
/// Call before it is resized where it lies. What is past `kept_bytes` loses its contents.
void unshare_tail(const void* block, std::size_t kept_bytes) noexcept;

/// Whether the process has ever mapped a copy, or is about to.
[[nodiscard]] bool has_shared() noexcept;
/// What this process would need on top without sharing. Those of a job add up.
[[nodiscard]] std::size_t saved_by_sharing() noexcept;
/// The size of its pieces that are mapped from copies.
[[nodiscard]] std::size_t shared_piece_bytes() noexcept;
/// Call at the end of a fork. A daemon may never make another large request.
void share_in_child() noexcept;
/// Says once for the job what has kept this process from sharing, if anything has.
void tell_obstacle_to_sharing() noexcept;

// For cap_threads.cpp, under its lock.

void start_sharing_thread() noexcept;
/// Without `even_if_holding`, one that holds copies open for others goes on.
void stop_sharing_thread(bool even_if_holding) noexcept;

/// In a forked child, which keeps the pieces that are shared.
void forget_sharing_thread() noexcept;

}  // namespace tenure::preload
