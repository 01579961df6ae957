#pragma once

#include <cstddef>

namespace tenure::detail {

/// The base of whatever can be in a LinkedList. It can be in one at a time.
template <class Item>
struct ListLinks {  // NOLINT(bugprone-crtp-constructor-accessibility): items may be aggregates
  Item* previous = nullptr;
  Item* next = nullptr;
  const void* list = nullptr;
};

/// A list whose items hold the links, so that it never allocates. It does not own them.
template <class Item>
class LinkedList {
 public:
  LinkedList() = default;
  LinkedList(const LinkedList&) = delete;
  LinkedList& operator=(const LinkedList&) = delete;

  /// Null if the list is empty.
  [[nodiscard]] Item* front() const noexcept { return front_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool contains(const Item& item) const noexcept { return item.list == this; }

  void push_front(Item& item) noexcept { insert(item, nullptr, front_); }
  void push_back(Item& item) noexcept { insert(item, back_, nullptr); }

  void erase(Item& item) noexcept {
    (item.previous != nullptr ? item.previous->next : front_) = item.next;
    (item.next != nullptr ? item.next->previous : back_) = item.previous;
    item.list = nullptr;
    --size_;
  }

  /// `visit` may take its item out of the list, and no other.
  template <class Visit>
  void for_each(Visit visit) const {
    for (Item* item = front_; item != nullptr;) {
      Item* const next = item->next;
      visit(*item);
      item = next;
    }
  }

 private:
  void insert(Item& item, Item* previous, Item* next) noexcept {
    item.previous = previous;
    item.next = next;
    item.list = this;
    (previous != nullptr ? previous->next : front_) = &item;
    (next != nullptr ? next->previous : back_) = &item;
    ++size_;
  }

  Item* front_ = nullptr;
  Item* back_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tenure::detail
