#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <new>
#include <span>

#include "os/ranked_mutex.hpp"
#include "os/storage.hpp"
#include "os/uninterrupted.hpp"

namespace tenure::preload {

/// A short list that any thread may use, and that costs one load while it is empty. Its functions
/// are called under its lock. It is never destroyed.
template <class Item>
class SharedList {
 public:
  explicit constexpr SharedList(detail::LockRank rank) noexcept : lock_(rank) {}

  [[nodiscard]] std::size_t size() const noexcept { return size_.load(std::memory_order_acquire); }

  /// Returns false if there is no memory for it.
  [[nodiscard]] bool add(const Item& item) noexcept {
    return edit(1, [&](Items& items) { items.push_back(item); });
  }

  template <class Visit>
  void for_each(Visit visit) noexcept {
    if (size() == 0) return;
    const Guard guard(*this);
    for (Item& item : *items_) visit(item);
  }

  /// The predicate may change the items that it keeps.
  template <class Predicate>
  void remove_if(Predicate is_removed) noexcept {
    if (size() == 0) return;
    const Guard guard(*this);
    for (std::size_t index = items_->size(); index-- != 0;) {
      if (!is_removed((*items_)[index])) continue;
      items_->erase(items_->begin() + static_cast<std::ptrdiff_t>(index));
      --size_;
    }
  }

  /// For a caller that holds the mutex.
  [[nodiscard]] std::span<const Item> items() const noexcept {
    return items_ != nullptr ? std::span<const Item>(*items_) : std::span<const Item>();
  }

  /// Calls `change(items)` with room for so many more. Returns false if there is no memory for
  /// them.
  template <class Change>
  bool edit(std::size_t more, Change change) noexcept try {
    const Guard guard(*this);
    if (items_ == nullptr) items_ = new (storage_.data()) Items();
    detail::reserve_amply(*items_, items_->size() + more);
    change(*items_);
    size_ = items_->size();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  [[nodiscard]] detail::RankedMutex& mutex() noexcept { return lock_; }

 private:
  using Items = detail::OwnVector<Item>;

  struct Guard {
    explicit Guard(SharedList& list) noexcept : held(list.lock_) {}

    detail::Uninterrupted uninterrupted;
    std::lock_guard<detail::RankedMutex> held;
  };

  detail::RankedMutex lock_;
  std::atomic<std::size_t> size_ = 0;
  Items* items_ = nullptr;
  alignas(Items) std::array<std::byte, sizeof(Items)> storage_{};
};

}  // namespace tenure::preload
