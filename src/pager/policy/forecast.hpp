#pragma once

#include <tenure/base/duration.hpp>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "pager/policy/event_log.hpp"
#include "pager/policy/period_finder.hpp"

namespace tenure::detail {

/// Foresees which pieces the program will touch, by taking the future to be what followed the same
/// place one period ago. A block that is made anew in each period inherits the future of the one
/// that it replaces. This calls nothing, and is told the time. Not thread-safe.
class Forecast {
 public:
  /// A step of the future.
  struct Step {
    Seconds delay;  ///< for how long the program computes between the step before and this one
    /// A live piece that will be touched or, if `dies`, whose block will be freed.
    Piece* piece = nullptr;
    bool dies = false;
    /// What blocks that are yet to be made will take, or give back.
    std::ptrdiff_t unborn_bytes = 0;
  };

  /// After this, so many calls of `new_piece` succeed.
  void reserve(std::size_t pieces);
  [[nodiscard]] Piece& new_piece() noexcept;

  /// The program has computed for so long. It counts towards the next event.
  void note_computing(Seconds time) noexcept { delay_ += time; }
  void note_birth(Piece& first, Site site) noexcept;
  void note_touch(Piece& piece) noexcept;
  /// The pieces are the forecast's from now on.
  void note_death(Piece& first) noexcept;

  /// Where the log has the next touch or else the death of a live piece, or 0 if that is unknown.
  /// The answer holds until the piece is touched, `is_awaited` says no, or the generation changes.
  [[nodiscard]] Position next_use(const Piece& piece) const noexcept;
  [[nodiscard]] bool is_awaited(Position position) const noexcept;
  [[nodiscard]] unsigned generation() const noexcept { return finder_.generation(); }

  [[nodiscard]] Position now() const noexcept { return log_.end(); }
  /// The position that the program is repeating, or 0 while it repeats nothing.
  [[nodiscard]] Position cursor() const noexcept { return finder_.cursor(); }

  /// Calls `visit(step)` for the steps of up to one period, in order, while it returns true.
  template <class Visit>
  void look_ahead(Visit visit) const {
    if (cursor() == 0) return;
    Seconds delay{};
    for (Position at = first_awaited(); at < log_.end(); ++at) {
      const Event& event = log_[at];
      if (at > cursor()) delay += event.delay;
      if (event.kind == Event::Kind::Birth || !is_awaited(at)) continue;
      Piece& past = *event.piece;
      const bool dies = event.kind == Event::Kind::Death;
      if (past.birth > cursor()) {
        if (!visit(Step{.delay = std::exchange(delay, {}), .unborn_bytes = bytes_taken_by(event)}))
          return;
        continue;
      }
      for (Piece* const piece : {&past, past.heir}) {
        if (piece == nullptr || !piece->is_live()) continue;
        if (!visit(Step{std::exchange(delay, {}), piece, dies})) return;
      }
    }
  }

 private:
  [[nodiscard]] Position first_awaited() const noexcept;
  [[nodiscard]] Position next_touch(const Piece& piece) const noexcept;
  [[nodiscard]] std::uint8_t stamp() const noexcept;
  [[nodiscard]] static std::ptrdiff_t bytes_taken_by(const Event& event) noexcept;
  void append(Event event) noexcept;

  EventLog log_;
  PeriodFinder finder_{log_};
  ObjectPool<Piece> pieces_;
  std::size_t live_pieces_ = 0;
  Seconds delay_{};
};

}  // namespace tenure::detail
