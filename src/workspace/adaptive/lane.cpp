#include "workspace/adaptive/lane.hpp"

#include <mutex>
#include <utility>

#include "base/align.hpp"
#include "workspace/adaptive/pool.hpp"

namespace tenure::detail {

void* Lane::allocate(std::size_t bytes, std::size_t alignment) {
  const std::size_t size = align_up(bytes, Occupancy::kGranule);
  const std::lock_guard guard(lock_);
  const Occupancy::Note note{bytes, pool_.cycle()};
  std::uintptr_t address = occupancy_.take(size, alignment, note);
  if (address == 0) [[unlikely]] {
    const std::uintptr_t page = pool_.lend_page(*this);
    try {
      occupancy_.add_range(page, kPageBytes);
      address = occupancy_.take(size, alignment, note);
    } catch (...) {
      occupancy_.remove_range_if_free(page, kPageBytes);
      pool_.take_back_page(page);
      throw;
    }
  }
  young_.add(note);
  return pointer_to(address);
}

bool Lane::take_back(void* block) noexcept {
  Pool& pool = pool_;
  std::uintptr_t surplus_page = 0;
  {
    const std::lock_guard guard(lock_);
    const auto freed = occupancy_.give_back(address_of(block));
    if (!freed) return false;
    pool.note_free(block, freed->note.requested);
    young_.remove(freed->note);
    pool.ledger().refund(freed->note.requested);
    const std::uintptr_t page = align_down(address_of(block), kPageBytes);
    if (freed->emptied_range && page != spare_page_) {
      surplus_page = exchange_spare(page);
      if (is_closed_) surplus_page = exchange_spare(0);
    }
  }
  // Outside the lock, because the last page of an abandoned pool takes this lane with it.
  if (surplus_page != 0) pool.take_back_page(surplus_page);
  return true;
}

std::size_t Lane::size_of(const void* block) noexcept {
  const std::lock_guard guard(lock_);
  const Occupancy::Note* const note = occupancy_.note_of(address_of(block));
  return note != nullptr ? note->requested : 0;
}

StreamOrder* Lane::stream_order() const noexcept { return pool_.stream_order(); }

void Lane::return_spare_page() noexcept {
  const std::lock_guard guard(lock_);
  if (const std::uintptr_t page = exchange_spare(0)) pool_.take_back_page(page);
}

void Lane::close() noexcept {
  const std::lock_guard guard(lock_);
  is_closed_ = true;
  if (const std::uintptr_t page = exchange_spare(0)) pool_.take_back_page(page);
}

std::size_t Lane::young_bytes() noexcept {
  const std::lock_guard guard(lock_);
  return young_.in(pool_.cycle());
}

void Lane::append_block_sizes(std::vector<std::size_t>& sizes) {
  const std::lock_guard guard(lock_);
  occupancy_.for_each_block(
      [&](auto, auto, const Occupancy::Note& note) { sizes.push_back(note.requested); });
}

std::uintptr_t Lane::exchange_spare(std::uintptr_t page) noexcept {
  const std::uintptr_t previous = std::exchange(spare_page_, page);
  return previous != 0 && occupancy_.remove_range_if_free(previous, kPageBytes) ? previous : 0;
}

}  // namespace tenure::detail
