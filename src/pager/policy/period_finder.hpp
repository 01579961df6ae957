#pragma once

#include <array>
#include <cstddef>

#include "pager/policy/event_log.hpp"

namespace tenure::detail {

/// Finds the place in the log that the program is repeating, with no marks from the program.
///
/// It follows several guesses at once. A touch of a piece starts a guess at each of that piece's
/// earlier touches. A guess moves on with every event that it finds again close by, and fades with
/// every one that it does not, so events that are extra, missing or out of order do it little harm.
/// The *leader* stays until it fails, and the guess with the longest record then takes over. A loop
/// that accumulates gradients is thus followed batch by batch until the optimizer's turn, and step
/// by step from then on.
class PeriodFinder {
 public:
  explicit PeriodFinder(const EventLog& log) noexcept : log_(log) {}

  /// The position that stands for the present, or 0 if there is no leader.
  [[nodiscard]] Position cursor() const noexcept { return leader_ != nullptr ? leader_->at : 0; }
  /// Changes whenever the leader does.
  [[nodiscard]] unsigned generation() const noexcept { return generation_; }

  // Call these before the event is logged. Each returns the event that it repeats, or 0.

  Position follow_touch(const Piece& piece) noexcept;
  Position follow_birth(std::size_t bytes, Site site) noexcept;

 private:
  struct Guess {
    Position at = 0;
    /// Births come in a firmer order than touches, so they have a place of their own. Touches set
    /// that only after births have been missed.
    Position last_birth = 0;
    unsigned missed_births = 0;
    /// A birth further on, which only a second one can show not to be another thread's.
    Position doubtful_birth = 0;
    Position confirmed_at = 0;  ///< the end of the log when it last found an event
    float fit = 0;              ///< from 0 to 1, over the last few events
    float record = 0;  ///< about how many events it has followed since it last lost its way

    void reward() noexcept;
    void penalize() noexcept;
  };

  /// The latest touches of one piece.
  struct Touches {
    std::array<Position, 48> positions;
    std::size_t count = 0;

    [[nodiscard]] Position nearest_to(Position at) const noexcept;
  };

  [[nodiscard]] Touches touches_of(const Piece& piece) const noexcept;
  Position follow_own_touch(Guess& guess, const Piece& piece, const Touches& touches) noexcept;
  Position follow_birth(Guess& guess, std::size_t bytes, Site site) const noexcept;
  /// Of the next few births after a position, the first with this site and size, or else with this
  /// site, or 0.
  [[nodiscard]] Position similar_birth_after(Position at, std::size_t bytes,
                                             Site site) const noexcept;
  void start_guess(Position at) noexcept;
  void choose_leader() noexcept;

  const EventLog& log_;
  std::array<Guess, 16> guesses_{};
  Guess* leader_ = nullptr;
  unsigned generation_ = 0;
};

}  // namespace tenure::detail
