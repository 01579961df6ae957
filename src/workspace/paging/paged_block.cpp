#include <tenure/workspace/paged_block.hpp>

#include <fmt/format.h>

#include <stdexcept>

#include "workspace/common/owner.hpp"
#include "workspace/paging/pager.hpp"

namespace tenure {

PagedBlock::PagedBlock(void* block) : unpaged_(block) {
  detail::Owner* const owner = detail::owner_of(block);
  if (owner != nullptr) pager_ = owner->pager_for(block);
  if (pager_) entry_ = pager_->take_over(block);
  if (entry_ || (owner != nullptr && !pager_ && owner->size_of(block) != 0)) return;
  throw std::invalid_argument(fmt::format(
      "cannot page {}, which is not a live block of an adaptive workspace; hand each block "
      "over once, by the address that allocate returned",
      block));
}

PagedBlock::~PagedBlock() {
  if (entry_) {
    pager_->free(*entry_);
  } else {
    detail::free_or_abort(unpaged_);
  }
}

bool PagedBlock::can_page(const void* block) noexcept {
  detail::Owner* const owner = detail::owner_of(block);
  return owner != nullptr && owner->pager_for(block) != nullptr;
}

void PagedBlock::stash() noexcept {
  if (entry_) pager_->stash(*entry_);
}

void* PagedBlock::fetch() { return entry_ ? pager_->fetch(*entry_) : unpaged_; }

}  // namespace tenure
