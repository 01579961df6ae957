#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "os/storage.hpp"
#include "pager/policy/piece.hpp"

namespace tenure::detail {

/// What a birth is recognised by when it comes again, even with another size: see `FramePager`.
using Site = std::uint16_t;

struct Event {
  enum class Kind : std::uint8_t { Birth, Touch, Death };

  Piece* piece = nullptr;  ///< the first of the block, unless it is a touch
  /// For a touch, how far back the piece's previous one is. For a birth, how far ahead the next one
  /// is. 0 if there is none.
  std::uint32_t gap = 0;
  /// For how long the program had computed since the event before.
  std::chrono::duration<float> delay{};
  Site site = 0;
  Kind kind = Kind::Touch;
  /// The generation of the forecast in which the program has repeated it.
  std::uint8_t repeated_in = 0;
};

/// The latest births, touches and deaths, in a ring.
class EventLog {
 public:
  EventLog() : events_(kLeastEvents) {}

  /// The position that the next event gets.
  [[nodiscard]] Position end() const noexcept { return end_; }
  [[nodiscard]] bool has(Position position) const noexcept {
    return position >= begin_ && position < end_;
  }
  [[nodiscard]] Event& operator[](Position position) noexcept {
    return events_[position & (events_.size() - 1)];
  }
  [[nodiscard]] const Event& operator[](Position position) const noexcept {
    return events_[position & (events_.size() - 1)];
  }

  /// Returns the event that this one has pushed out, which has no piece if there was room.
  Event append(const Event& event) noexcept {
    const Event oldest = end_ - begin_ == events_.size() ? (*this)[begin_++] : Event();
    if (event.kind == Event::Kind::Birth) {
      if (has(last_birth_))
        (*this)[last_birth_].gap = static_cast<std::uint32_t>(end_ - last_birth_);
      last_birth_ = end_;
    }
    (*this)[end_++] = event;
    return oldest;
  }

  void grow_to_hold(std::size_t count) {
    if (count <= events_.size()) return;
    OwnVector<Event> grown(std::bit_ceil(count));
    for (Position at = begin_; at < end_; ++at) grown[at & (grown.size() - 1)] = (*this)[at];
    events_.swap(grown);
  }

  /// The first birth after a position, or 0.
  [[nodiscard]] Position birth_after(Position at) const noexcept {
    if (!has(at) || at >= last_birth_) return 0;
    if ((*this)[at].kind == Event::Kind::Birth) return at + (*this)[at].gap;
    while ((*this)[at].kind != Event::Kind::Birth) ++at;
    return at;
  }

  /// Calls `visit(position)` for the touches of a piece, from the latest, while it returns true.
  template <class Visit>
  void for_each_touch(const Piece& piece, Visit visit) const {
    for (Position at = piece.last_touch; has(at) && visit(at) && (*this)[at].gap != 0;) {
      at -= (*this)[at].gap;
    }
  }

 private:
  static constexpr std::size_t kLeastEvents = std::size_t{1} << 15;

  OwnVector<Event> events_;  // a power of two of them
  Position begin_ = 1;
  Position end_ = 1;
  Position last_birth_ = 0;
};

}  // namespace tenure::detail
