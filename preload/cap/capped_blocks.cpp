#include "preload/cap/capped_blocks.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <optional>
#include <utility>

#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/handover.hpp"
#include "preload/cap/holds.hpp"
#include "preload/core/job.hpp"
#include "preload/core/large_blocks.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

/// The depth of the stack tells one operator from another, whatever their shapes and threads.
[[gnu::always_inline]] inline detail::Site site_of(const void* caller) noexcept {
  const std::uintptr_t depth = detail::address_of(__builtin_frame_address(0)) % detail::kPageBytes;
  return static_cast<detail::Site>(depth / 16 + 257 * detail::address_of(caller));
}

bool is_swapped(const void* block) noexcept {
  return detail::FrameGate::is_swapped(detail::address_of(block));
}

/// Null if the swapper cannot serve it.
void* allocate_swapped(const detail::Request& request, detail::Site site) noexcept try {
  void* const block =
      swapper()->allocate(request.bytes, request.alignment, request.is_zeroed, site);
  if (block != nullptr) count_request(request);
  start_cap_threads();
  return block;
} catch (const std::exception&) {
  return nullptr;
}

/// libc hands the buffers that it makes for itself, such as that of `readdir`, straight to the
/// kernel. What is larger than any of them is the program's data, as from `getline`.
bool is_buffer_of_libc(const detail::Request& request, const void* caller) noexcept {
  return request.bytes < detail::kFrameBytes && is_in_libc(caller);
}

bool is_for_the_swapper(const detail::Request& request) noexcept {
  const bool is_valid =
      std::has_single_bit(request.alignment) && request.bytes <= detail::kMaxBytes;
  return !request.is_small() && is_valid && request.alignment <= detail::kFrameBytes;
}

/// Nothing if the request does not fit the workspace or the cap, and the handover has been tried.
std::optional<void*> allocate_before_handover(const detail::Request& request,
                                              const void* caller) noexcept {
  void* block = nullptr;
  {
    const WorkspaceVisit visit;
    if (!visit.is_admitted()) return std::nullopt;
    block = allocate_large(request, caller);
  }
  if (!is_for_the_swapper(request)) return note_promises(), block;
  if (block != nullptr ? has_room_for_promises() : has_room_for(request.bytes)) return block;
  if (block != nullptr) {
    free_capped(block);  // it is untouched, and the swapper gives it memory only as it is used
    uncount_request(request);
  }
  hand_over();
  return std::nullopt;
}

}  // namespace

void* allocate_capped(const detail::Request& request, const void* caller) noexcept {
  if (!is_cap_on() || detail::may_hold_locks) return allocate_large(request, caller);
  if (!serves(caller) || is_buffer_of_libc(request, caller)) return nullptr;
  if (const std::optional<void*> block = allocate_before_handover(request, caller)) return *block;
  if (swapper() != nullptr && is_for_the_swapper(request)) {
    if (void* const block = allocate_swapped(request, site_of(caller))) return block;
  }
  count_other_memory(request.bytes, caller);
  return allocate_large(request, caller);
}

void free_capped(void* block) noexcept {
  if (has_holds() && !release_holds({detail::address_of(block), size_of_capped(block)})) return;
  if (!is_swapped(block)) {
    const WorkspaceVisit visit;
    if (!is_swapped(block)) return free_large(block);
  }
  note_large_free();
  if (!swapper()->free(block)) abort_for_dead_block("free", block);
}

std::size_t size_of_capped(const void* block) noexcept {
  if (!is_swapped(block)) {
    const WorkspaceVisit visit;
    if (!is_swapped(block)) return usable_size(block);
  }
  const std::size_t bytes = swapper()->size_of(block);
  if (bytes == 0) abort_for_dead_block("realloc or malloc_usable_size", block);
  return bytes;
}

void* resize_capped(void* block, std::size_t bytes, const void* caller) noexcept {
  if (!has_holds() && !is_paging()) {
    void* resized = nullptr;
    if (const WorkspaceVisit visit; !is_paging() && !is_swapped(block))
      resized = resize_large(block, bytes);
    if (resized != nullptr) return note_promises(), resized;
  }
  const std::size_t old_bytes = size_of_capped(block);
  if (old_bytes == 0 || bytes > detail::kMaxBytes) return nullptr;
  if (bytes <= old_bytes && bytes >= old_bytes / 2) return block;
  // Pages that are not touched cost nothing, and a block that grows once tends to grow again.
  const bool is_growing_in_steps =
      swapper() != nullptr && bytes > old_bytes && bytes < 2 * old_bytes;
  void* const moved = allocate_capped({is_growing_in_steps ? bytes + bytes / 2 : bytes}, caller);
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, block, std::min(old_bytes, bytes));
  free_capped(block);
  return moved;
}

void tell_other_memory(const void* caller) noexcept {
  // Following the cap can allocate and start a thread, which needs locks that these may be holding.
  if (detail::may_hold_locks) return;
  if (is_cap_on() && (!serves(caller) || is_in_another_malloc(caller))) return;
  const std::size_t bytes = std::exchange(untold_bytes, 0);
  if (is_cap_on()) note_other_memory(bytes);
}

}  // namespace tenure::preload
