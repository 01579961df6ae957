#include "preload/cap/offered_blocks.hpp"

#include <array>
#include <atomic>
#include <new>
#include <type_traits>
#include <utility>

#include "preload/cap/cap_threads.hpp"
#include "preload/cap/sharing.hpp"
#include "preload/core/next_call.hpp"
#include "workspace/common/block_offer.hpp"

namespace tenure::preload {
namespace {

/// One for each copy of the library in the process.
constinit std::array<std::atomic<detail::ListBlocks*>, 8> lists{};

void take(void* blocks, std::uintptr_t address, std::size_t bytes) noexcept try {
  static_cast<std::vector<detail::Extent>*>(blocks)->push_back({address, bytes});
} catch (const std::bad_alloc&) {
  return;  // it is not shared, then
}

}  // namespace

void list_offered_blocks(std::vector<detail::Extent>& blocks) noexcept {
  std::vector<detail::Extent> found;
  for (detail::ListBlocks* const list : lists) {
    if (list != nullptr && !list(take, &found)) return;
  }
  blocks = std::move(found);
}

bool has_offered_blocks() noexcept { return lists[0] != nullptr; }

TENURE_INTERPOSE void tenure_detail_offer_blocks(detail::ListBlocks* list) noexcept {
  for (std::atomic<detail::ListBlocks*>& place : lists) {
    if (detail::ListBlocks* none = nullptr; place.compare_exchange_strong(none, list)) break;
  }
  if (is_sharing_on()) start_sharing_if_allowed();
}

static_assert(std::is_same_v<decltype(tenure_detail_offer_blocks), detail::OfferBlocks>);

}  // namespace tenure::preload
