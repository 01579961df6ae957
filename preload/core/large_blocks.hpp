#pragma once

// The process's one workspace, behind calls that keep malloc's manners: they never throw, they
// leave errno alone, and they may be entered again by a signal handler or by libc.

#include <tenure/workspace/stats.hpp>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "device/extent.hpp"
#include "workspace/common/owner.hpp"
#include "workspace/common/request.hpp"

namespace tenure::preload {

/// Vector kernels read a little past the end of a block. Under glibc there is always something
/// there, but the page after one of ours may be inaccessible.
inline constexpr std::size_t kPaddingBytes = 64;

/// Whether a request is for the workspace, rather than for the next malloc.
///
/// That is so from 64 KiB on; starting at 16 KiB gains nothing. A block that is aligned for vector
/// instructions, as a tensor is, counts as large above one page, because glibc cannot use such a
/// block again for the same request, and a queue of them bloats its heap.
constexpr bool is_large(std::size_t bytes, std::size_t alignment = 1) noexcept {
  const bool is_for_vectors = alignment > alignof(std::max_align_t) && alignment <= 256;
  return is_for_vectors ? bytes > detail::kPageBytes : bytes >= detail::kSmallBytes;
}

/// Until this is called, every request is left to the next malloc.
void start_serving() noexcept;
/// The same for good, and gives back the pages and addresses that no block has.
void stop_serving() noexcept;

/// Null if the next malloc is to serve the request, as it must if the alignment is not valid.
/// `caller` is the code that made the request.
[[nodiscard]] void* allocate_large(const detail::Request& request, const void* caller) noexcept;

// These take a block that has an owner. They end the process if it is not live, as glibc's would.

void free_large(void* block) noexcept;
/// 0 in a signal handler that has interrupted one of these calls.
[[nodiscard]] std::size_t usable_size(const void* block) noexcept;
/// Null if the workspace cannot, and the block is then as it was.
[[nodiscard]] void* resize_large(void* block, std::size_t bytes, bool may_move = true) noexcept;

[[noreturn]] void abort_for_dead_block(const char* call, const void* block) noexcept;

/// Whether large requests from this code are served now.
[[nodiscard]] bool serves(const void* caller) noexcept;

/// Returns false, and does nothing, unless the range starts in the workspace.
[[nodiscard]] bool advise_huge_pages(const void* first, std::size_t bytes) noexcept;

/// The program has kept a block out of its forked children. That must end when the block does.
void note_fork_advice() noexcept;

/// Gives back idle pages and, under `ulimit -v`, spare addresses. Returns false if there is no
/// workspace to trim.
bool trim_workspace() noexcept;

/// Nothing if the process is not served. All is zero until the first large request.
[[nodiscard]] std::optional<WorkspaceStats> workspace_stats() noexcept;

// For the cap, which calls these as Tenure's own code, and never from inside the workspace.

void release_idle_pages() noexcept;
[[nodiscard]] std::vector<detail::Extent> workspace_blocks();
[[nodiscard]] std::vector<detail::Extent> large_workspace_blocks();
/// As `LargeHeap::start_frames`.
void start_frames_in_workspace(const std::function<void(std::span<const detail::Extent>)>& start);

}  // namespace tenure::preload
