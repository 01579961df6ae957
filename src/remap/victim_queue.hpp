#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "device/address_map.hpp"
#include "os/storage.hpp"
#include "remap/tuning.hpp"

namespace tenure::detail {

/// The order in which frames of addresses give up their memory.
///
/// Nothing tells of the use of memory that is in RAM, so what came first goes first. A frame that
/// comes back sooner than it had stayed is *hot*, and stays twice as long each time. Time is
/// counted in *turns*: one passes when as much has been paged as fits into RAM. This calls nothing.
class VictimQueue {
 public:
  using Turns = double;

  /// Throws std::bad_alloc.
  VictimQueue() { heap_.reserve(kMostFrames); }
  VictimQueue(const VictimQueue&) = delete;
  VictimQueue& operator=(const VictimQueue&) = delete;
  ~VictimQueue() { records_.clear(); }

  [[nodiscard]] bool contains(std::uintptr_t frame) const noexcept {
    const Record* const record = records_.find(frame);
    return record != nullptr && record->is_queued;
  }
  [[nodiscard]] std::size_t size() const noexcept { return heap_.size(); }

  /// The frame has been found to have memory. If there is no room for it, it is left out.
  void add(std::uintptr_t frame, Turns now) noexcept {
    Record* const record = records_.make(frame);
    if (record == nullptr || heap_.size() == kMostFrames) return;
    const bool is_hot = record->has_left && now - record->left_at <= record->stayed;
    record->heat = is_hot ? std::min<std::uint8_t>(record->heat + 1, freeze_tuning::kMostHeat)
                          : record->heat / 2;
    record->is_queued = true;
    record->came_at = now;
    heap_.push_back({now + (1 << record->heat) - 1, ++additions_, frame});
    std::ranges::push_heap(heap_, goes_later);
  }

  /// Whether the first has stayed for `kOldAge` more than it had earned.
  [[nodiscard]] bool has_aged(Turns now) const noexcept {
    return !heap_.empty() && heap_.front().due_at + freeze_tuning::kOldAge <= now;
  }

  /// Takes the first out. If it has aged, then nothing here competes with it, and what it soon has
  /// again is worth keeping for the longest time.
  [[nodiscard]] std::optional<std::uintptr_t> take(Turns now) noexcept {
    if (heap_.empty()) return std::nullopt;
    const bool is_old = has_aged(now);
    std::ranges::pop_heap(heap_, goes_later);
    const std::uintptr_t frame = heap_.back().frame;
    heap_.pop_back();
    Record& record = *records_.find(frame);
    record = {.left_at = now,
              .stayed = now - record.came_at,
              .heat = is_old ? freeze_tuning::kMostHeat : record.heat,
              .has_left = true};
    return frame;
  }

  /// The frame that was taken had nothing of worth, so what comes there next has no history.
  void forget(std::uintptr_t frame) noexcept { *records_.find(frame) = {}; }

 private:
  static constexpr std::size_t kMostFrames = std::size_t{1} << 18;

  struct Record {
    Turns came_at = 0;
    Turns left_at = 0;
    Turns stayed = 0;
    std::uint8_t heat = 0;
    bool has_left = false;
    bool is_queued = false;
  };
  struct Entry {
    Turns due_at;
    std::uint64_t number;
    std::uintptr_t frame;
  };

  static bool goes_later(const Entry& one, const Entry& other) noexcept {
    return one.due_at != other.due_at ? one.due_at > other.due_at : one.number > other.number;
  }

  AddressMap<Record> records_;
  OwnVector<Entry> heap_;
  std::uint64_t additions_ = 0;
};

}  // namespace tenure::detail
