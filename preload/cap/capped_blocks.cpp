#include "preload/cap/capped_blocks.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "preload/cap/cap.hpp"
#include "preload/cap/cap_lifecycle.hpp"
#include "preload/cap/cap_threads.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/core/large_blocks.hpp"
#include "preload/core/next_malloc.hpp"
#include "share/shared_blocks.hpp"

namespace tenure::preload {
namespace {

/// The depth of the stack tells one operator from another, whatever their shapes and threads.
[[gnu::always_inline]] inline void note_request(std::size_t bytes, const void* caller) noexcept {
  const std::uintptr_t frame = detail::address_of(__builtin_frame_address(0));
  site_of_request =
      static_cast<detail::Site>(frame % detail::kPageBytes / 16 + 257 * detail::address_of(caller));
  count_growth(bytes, caller);
  if (!process_cap->governor().has_paged() || bytes < detail::kSmallBytes) return;
  process_cap->governor().note_birth(site_of_request);
  if (detail::frame_owners.at(frame) != nullptr) process_cap->rule_out_frames();  // a fiber's stack
}

/// libc hands the buffers that it makes for itself, such as that of `readdir`, straight to the
/// kernel. What is larger than any of them is the program's data, as from `getline`.
bool is_buffer_of_libc(const detail::Request& request, const void* caller) noexcept {
  return request.bytes < detail::kFrameBytes && is_in_libc(caller);
}

}  // namespace

void* allocate_capped(const detail::Request& request, const void* caller) noexcept {
  if (!is_cap_on() || detail::may_hold_locks) return allocate_large(request, caller);
  if (is_buffer_of_libc(request, caller)) return nullptr;
  note_request(request.bytes, caller);
  void* const block =
      allocate_large(is_sharing_on() ? placed_for_sharing(request) : request, caller);
  if (is_sharing_on() && block != nullptr) share_if_grown();
  if (request.bytes >= detail::kFrameBytes) process_cap->governor().note_promise();
  return block;
}

void free_capped(void* block) noexcept {
  if (has_long_pins_on_blocks() &&
      !release_long_pins({detail::address_of(block), usable_size(block)}))
    return;
  if (is_sharing_on() && may_be_shared(block)) unshare_block(block);
  free_large(block);
  if (is_cap_on()) process_cap->note_free();
}

/// A block with a long pin must end before its pages are another's, and a shared one is known by
/// its address. So the pool may move neither.
void* resize_capped(void* block, std::size_t bytes, const void* caller) noexcept {
  if (!is_cap_on() || detail::may_hold_locks) return resize_large(block, bytes);
  const bool may_have_pieces = is_sharing_on() && may_be_shared(block);
  const std::size_t old_bytes =
      may_have_pieces || has_long_pins_on_blocks() ? usable_size(block) : 0;
  const bool is_shared = may_have_pieces && old_bytes >= detail::SharedBlocks::kLeastBytes;
  const bool is_pinned = old_bytes != 0 && has_long_pins_on_blocks() &&
                         has_long_pin_in({detail::address_of(block), old_bytes});
  if (!is_pinned && (!is_shared || bytes >= detail::SharedBlocks::kLeastBytes)) {
    note_request(bytes, caller);
    if (is_shared) unshare_tail(block, bytes);
    void* const resized = resize_large(block, bytes, /*may_move=*/!is_shared);
    process_cap->note_free();
    if (is_sharing_on() && resized != nullptr) share_if_grown();
    if (resized != nullptr || !is_shared) return resized;
  }
  void* const moved = allocate_capped({bytes}, caller);
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, block, std::min(old_bytes, bytes));
  free_capped(block);
  return moved;
}

bool must_be_copied(const void* block) noexcept {
  constexpr std::size_t kIsMapped = 2;  // in the word before a block
  return is_cap_on() && !process_cap->limit().is_unlimited() && block != nullptr &&
         next_malloc().is_glibcs && (static_cast<const std::size_t*>(block)[-1] & kIsMapped) != 0;
}

void tell_growth(const void* caller) noexcept {
  // Starting a thread needs locks that these may be holding.
  if (detail::may_hold_locks) return;
  if (is_cap_on() && (!serves(caller) || is_in_another_malloc(caller))) return;
  const std::size_t bytes = std::exchange(untold_bytes, 0);
  if (is_cap_on()) watch_if_needed(bytes);
}

}  // namespace tenure::preload
