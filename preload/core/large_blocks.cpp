#include "preload/core/large_blocks.hpp"

#include <tenure/base/duration.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <utility>

#include "base/align.hpp"
#include "base/fatal.hpp"
#include "base/fork.hpp"
#include "preload/core/glibc_heap.hpp"
#include "preload/core/grown_blocks.hpp"
#include "preload/core/job.hpp"
#include "preload/core/loaded_object.hpp"
#include "preload/core/next_call.hpp"
#include "preload/core/process_state.hpp"
#include "preload/core/small_blocks.hpp"
#include "workspace/common/releaser.hpp"
#include "workspace/workspace_state.hpp"

namespace tenure::preload {
namespace {

/// A first thread makes glibc's malloc and stdio take locks from then on, so a program that has
/// this little to give back is spared one.
constexpr std::size_t kLeastIdleBytesForAThread = std::size_t{8} << 20;

/// Marks this thread as being in the workspace, and keeps its errno.
class Visit {
 public:
  Visit() noexcept = default;
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    detail::may_hold_locks = is_nested_;
    errno_ = errno_before_;
  }

  /// If so, the thread may hold any of the workspace's locks.
  [[nodiscard]] bool is_nested() const noexcept { return is_nested_; }

 private:
  bool is_nested_ = std::exchange(detail::may_hold_locks, true);
  int& errno_ = errno;
  int errno_before_ = errno_;
};

struct ProcessWorkspace {
  explicit ProcessWorkspace(const WorkspaceConfiguration& configuration)
      : state("process", configuration) {}

  detail::WorkspaceState state;
  /// A guard page must follow its block directly.
  std::size_t padding = state.configuration.debug == DebugMode::Guard ? 0 : kPaddingBytes;
};

constinit std::atomic<bool> is_serving = false;
constinit std::atomic<bool> may_make_workspace = true;
constinit std::atomic<bool> has_fork_advice = false;
/// Never destroyed, because blocks are made and freed during exit.
constinit std::atomic<const ProcessWorkspace*> process_workspace = nullptr;
constinit detail::Extent loaders_code;
constinit detail::Extent own_code;
constinit GrownBlocks grown_blocks;
constinit std::optional<detail::Seconds> keep_warm;

std::optional<detail::Seconds> keep_warm_from_environment() try {
  const char* const time = std::getenv("TENURE_KEEP_WARM");
  if (time == nullptr || *time == '\0') return std::nullopt;
  return detail::parse_duration(time);
} catch (const std::invalid_argument& error) {
  detail::complain("tenure: TENURE_KEEP_WARM is ignored: {}", error.what());
  return std::nullopt;
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

/// The first large request makes it, and other threads use the next malloc meanwhile.
[[gnu::cold]] const ProcessWorkspace* make_workspace() noexcept try {
  if (!may_make_workspace.exchange(false)) return nullptr;
  auto made = std::make_unique<ProcessWorkspace>(WorkspaceConfiguration{
      .alignment = alignof(std::max_align_t), .context = Context(), .keep_warm = keep_warm});
  // The other debug modes ask for blocks from the heap, and the next malloc is that.
  const DebugMode debug = made->state.configuration.debug;
  if (debug != DebugMode::Disabled && debug != DebugMode::Guard) return nullptr;
  process_workspace = made.get();
  return made.release();
} catch (const std::invalid_argument& error) {
  detail::complain("tenure: this process is not served: {}", error.what());
  return nullptr;
} catch (const std::exception&) {
  may_make_workspace = true;  // there may be memory for it next time
  return nullptr;
}

/// Otherwise a later block on these pages would be missing from a forked child, or zeroed there.
void end_fork_advice(const void* block, std::size_t bytes) noexcept {
  const std::uintptr_t first =
      detail::align_down(detail::address_of(block), detail::kernel_page_bytes());
  for (const int advice : {MADV_DOFORK, MADV_KEEPONFORK}) {
    call_next<"madvise">(detail::pointer_to(first), detail::address_of(block) + bytes - first,
                         advice);
  }
}

/// In place of a free, for which the workspace might read files or start its thread.
void discard_pages(const void* block, std::size_t bytes) noexcept {
  const std::size_t page_bytes = detail::kernel_page_bytes();
  const std::uintptr_t first = detail::align_up(detail::address_of(block), page_bytes);
  const std::uintptr_t end = detail::align_down(detail::address_of(block) + bytes, page_bytes);
  if (first < end) call_next<"madvise">(detail::pointer_to(first), end - first, MADV_DONTNEED);
}

/// A program that asks for a block on a page may pass its size to `mprotect` or `madvise`, and the
/// kernel rounds that up to its own page. No other block may lie there.
std::size_t padded_size(const detail::Request& request, std::size_t padding) noexcept {
  const std::size_t bytes = request.bytes + padding;
  if (padding == 0 || request.alignment < detail::kPageBytes) return bytes;
  const std::size_t page_bytes = detail::kernel_page_bytes();
  if (request.alignment < page_bytes) return bytes;
  const std::size_t whole_pages = detail::align_up(request.bytes, page_bytes);
  return detail::align_up(bytes, detail::kPageBytes) < whole_pages ? whole_pages : bytes;
}

}  // namespace

void abort_for_dead_block(const char* call, const void* block) noexcept {
  detail::abort_because(
      "tenure: {}({}): no live block starts there; the program has freed it already, or has "
      "changed the pointer",
      call, block);
}

bool serves(const void* caller) noexcept {
  // glibc frees thread-local storage under the lock that starting the releaser would need. Our own
  // C++ runtime takes a large reserve for exceptions, which is no reason to make a workspace.
  const std::uintptr_t address = detail::address_of(caller);
  return is_serving && !loaders_code.contains(address) && !own_code.contains(address);
}

void start_serving() noexcept {
  loaders_code = LoadedObject::at(_r_debug.r_brk).code();
  own_code = LoadedObject::self().code();
  detail::Releaser::least_idle_bytes = kLeastIdleBytesForAThread;
  keep_warm = keep_warm_from_environment();
  // These two are for programs that want no thread.
  if (!keep_warm || (keep_warm->count() != 0 && !std::isinf(keep_warm->count()))) {
    start_trimming_small_blocks(keep_warm);
    start_sampling_job();
  }
  is_serving = true;
}

void stop_serving() noexcept {
  is_serving = false;
  detail::reserve_nothing_ahead();
  trim_workspace();
}

void* allocate_large(const detail::Request& request, const void* caller) noexcept {
  const Visit visit;
  if (visit.is_nested() || !serves(caller) || request.bytes > detail::kMaxBytes) return nullptr;
  const ProcessWorkspace* workspace = process_workspace.load(std::memory_order_acquire);
  if (workspace == nullptr) workspace = make_workspace();
  if (workspace == nullptr) return nullptr;
  try {
    void* const block =
        workspace->state.allocate({.bytes = padded_size(request, workspace->padding),
                                   .alignment = request.alignment,
                                   .is_zeroed = request.is_zeroed,
                                   .wants_huge_pages = request.wants_huge_pages});
    count_request(request);
    follow_growth_of_job();
    tend_glibc_heap(block, request.bytes);
    return block;
  } catch (const std::exception&) {
    return nullptr;
  }
}

/// Inlined, it would have the `free` of a small block save registers too.
[[gnu::noinline]] void free_large(void* block) noexcept {
  detail::Owner& owner = *detail::owner_of(block);
  const Visit visit;
  if (visit.is_nested()) return;  // a leak is better than a deadlock
  if (is_confined) [[unlikely]]
    return discard_pages(block, owner.size_of(block));
  if (has_fork_advice) end_fork_advice(block, owner.size_of(block));
  note_large_free();
  grown_blocks.forget(block);
  tend_glibc_heap_at_free(block);
  if (!owner.take_back(block)) abort_for_dead_block("free", block);
}

std::size_t usable_size(const void* block) noexcept {
  const Visit visit;
  if (visit.is_nested()) return 0;
  const std::size_t bytes = detail::owner_of(block)->size_of(block);
  if (bytes == 0) abort_for_dead_block("realloc or malloc_usable_size", block);
  return bytes - process_workspace.load()->padding;
}

void* resize_large(void* block, std::size_t bytes, bool may_move) noexcept {
  if (bytes > detail::kMaxBytes) return nullptr;
  const std::size_t padding = process_workspace.load()->padding;
  const bool is_guarded = padding == 0;
  const std::size_t size =
      is_guarded ? bytes : detail::align_up(bytes + padding, detail::kPageBytes);
  if (grown_blocks.has_size(block, size)) return block;

  const Visit visit;
  // Resizing would leave such advice behind, so the caller has to copy and free.
  if (visit.is_nested() || !is_serving || has_fork_advice) return nullptr;
  grown_blocks.forget(block);
  try {
    detail::Owner& owner = *detail::owner_of(block);
    if (!may_move && !owner.resize_in_place(block, size)) return nullptr;
    void* const resized = may_move ? owner.reallocate(block, size) : block;
    if (resized != nullptr && !is_guarded) grown_blocks.remember(resized, size);
    follow_growth_of_job();
    tend_glibc_heap(resized, bytes);
    return resized;
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool advise_huge_pages(const void* first, std::size_t bytes) noexcept {
  const Visit visit;
  detail::Owner* const owner = visit.is_nested() ? nullptr : detail::owner_of(first);
  if (owner != nullptr) owner->advise_huge(first, bytes);
  return owner != nullptr;
}

void note_fork_advice() noexcept { has_fork_advice = true; }

bool trim_workspace() noexcept {
  const Visit visit;
  if (visit.is_nested() || is_confined || process_workspace == nullptr) return false;
  release_idle_pages();
  return true;
}

std::optional<WorkspaceStats> workspace_stats() noexcept {
  const Visit visit;
  if (visit.is_nested()) return std::nullopt;
  const ProcessWorkspace* const workspace = process_workspace;
  if (workspace != nullptr) return workspace->state.placement->stats();
  return is_serving ? std::optional(WorkspaceStats()) : std::nullopt;
}

void release_idle_pages() noexcept {
  if (const ProcessWorkspace* const workspace = process_workspace)
    workspace->state.placement->trim();
}

std::vector<detail::Extent> workspace_blocks() {
  const ProcessWorkspace* const workspace = process_workspace;
  return workspace != nullptr ? workspace->state.placement->blocks()
                              : std::vector<detail::Extent>();
}

std::vector<detail::Extent> large_workspace_blocks() {
  const ProcessWorkspace* const workspace = process_workspace;
  return workspace != nullptr ? workspace->state.placement->large_blocks()
                              : std::vector<detail::Extent>();
}

void start_frames_in_workspace(const std::function<void(std::span<const detail::Extent>)>& start) {
  if (const ProcessWorkspace* const workspace = process_workspace)
    workspace->state.placement->start_frames(start);
}

}  // namespace tenure::preload
