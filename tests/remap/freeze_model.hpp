#pragma once

// What one thread's mappings must hold, kept beside them and checked at every step.

#include <algorithm>
#include <array>
#include <vector>

#include "remap/freeze_rig.hpp"

namespace tenure::test {

/// Any three bytes are a step.
using FreezeStep = std::array<std::uint8_t, 3>;

class FreezeModel {
 public:
  /// Each model of a rig has another number, from 0 to 7.
  FreezeModel(FreezeRig& rig, std::size_t number, bool may_fork)
      : rig_(rig), first_offset_(number * slots_.size() * kSlotBytes), may_fork_(may_fork) {}

  void apply(FreezeStep step) {
    const auto [what, first, second] = step;
    const std::size_t index = what / 16 % slots_.size();
    Slot& slot = slots_[index];
    const std::size_t from = slot.pages.size() * first / 256;
    const std::size_t end = from + (slot.pages.size() - from) * (second + 1) / 256;
    switch (what % 16) {
      case 0:
        slot.data = rig_.map(offset_in(index, second), bytes_from(first));
        return slot.pages.assign(bytes_from(first) / page_bytes_, 0);
      case 1:
      case 2:
      case 3:
        return write(slot, from, end, 1);
      case 4:
        return write(slot, from, end, 2 + second % 9);
      case 5:
        if (from == end) return;
        rig_.discard(
            {detail::address_of(slot.data) + from * page_bytes_, (end - from) * page_bytes_});
        return std::fill(slot.pages.data() + from, slot.pages.data() + end, 0);
      case 6:
        return move(slot, (index + 1 + first % (slots_.size() - 1)) % slots_.size(), first, second);
      case 7:
      case 8:
        return (void)rig_.freeze(first % 2 == 0 ? SIZE_MAX : second % 8);
      case 9:
        return rig_.collect();
      case 10:
        DiskFaults::period = first % 2 == 0 ? 0 : 2 + second % 8;
        return;
      case 11:
        if (may_fork_ && first % 2 == 0) fork();
        return;
      default:
        return check(slot, from, end);
    }
  }

  /// Also waits for the children.
  void check_all() {
    for (const Slot& slot : slots_) check(slot, 0, slot.pages.size());
    while (!children_.empty()) release_child();
  }

 private:
  static constexpr std::size_t kSlotBytes = 8 * kFrame;

  struct Slot {
    std::byte* data = nullptr;
    std::vector<std::uint64_t> pages;  // the mark of each
  };

  [[nodiscard]] std::size_t bytes_from(std::uint8_t byte) const {
    return detail::align_up(1 + byte * (6 * kFrame / 256), page_bytes_);
  }
  [[nodiscard]] std::size_t offset_in(std::size_t slot, std::uint8_t byte) const {
    const std::size_t skipped = byte % 2 == 0 ? 0 : byte * (kFrame / 256);
    return first_offset_ + slot * kSlotBytes + detail::align_down(skipped, page_bytes_);
  }

  void write(Slot& slot, std::size_t from, std::size_t end, std::size_t stride) {
    ++marks_;
    for (std::size_t page = from; page < end; page += stride)
      mark(slot.data + page * page_bytes_, page_bytes_, slot.pages[page] = marks_, page);
  }

  void check(const Slot& slot, std::size_t from, std::size_t end) const {
    for (std::size_t page = from; page < end; ++page)
      REQUIRE(has_mark(slot.data + page * page_bytes_, page_bytes_, slot.pages[page], page));
  }

  /// What is left behind reads as zeros.
  void move(Slot& slot, std::size_t index, std::uint8_t size, std::uint8_t place) {
    if (slot.data == nullptr) return;
    Slot& target = slots_[index];
    const std::size_t old_bytes = slot.pages.size() * page_bytes_;
    const std::size_t bytes = std::max(old_bytes, bytes_from(size));
    target = {detail::pointer_to(rig_.addresses.address + offset_in(index, place)), slot.pages};
    rig_.move({detail::address_of(slot.data), old_bytes}, bytes, detail::address_of(target.data));
    target.pages.resize(bytes / page_bytes_, 0);
    std::ranges::fill(slot.pages, 0);
  }

  void fork() {
    if (children_.size() == 2) release_child();
    children_.emplace_back([&] { return rig_.fork(); },
                           [&] {
                             for (Slot& slot : slots_) {
                               check(slot, 0, slot.pages.size());
                               write(slot, 0, slot.pages.size(), 3);
                             }
                           });
  }

  void release_child() {
    children_.front().release();
    children_.erase(children_.begin());
  }

  FreezeRig& rig_;
  std::array<Slot, 8> slots_;
  const std::size_t first_offset_;
  const std::size_t page_bytes_ = detail::kernel_page_bytes();
  bool may_fork_;
  std::vector<WaitingChild> children_;
  std::uint64_t marks_ = 0;
};

}  // namespace tenure::test
