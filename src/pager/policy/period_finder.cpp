#include "pager/policy/period_finder.hpp"

#include <algorithm>
#include <span>

namespace tenure::detail {
namespace {

/// How far from a guess an event may be and still be the one that is repeated. Threads that share
/// an operator run apart by a few dozen pieces.
constexpr Position kReach = 64;

constexpr unsigned kMissesToLoseBirths = 2;
constexpr Position kEventsToLoseFaith = 4 * kReach;

constexpr float kFitOfNewGuess = 0.5F;
constexpr float kFitToLead = 0.7F;
constexpr float kFitToStayAhead = 0.4F;
constexpr float kFitToBeBelieved = 0.15F;

/// An event behind a guess has probably been repeated already, so one ahead is preferred.
Position distance_from(Position at, Position event) noexcept {
  return event > at ? event - at - 1 : 2 * (at - event) + 8;
}

}  // namespace

void PeriodFinder::Guess::reward(float closeness) noexcept {
  fit = 0.85F * fit + 0.15F * closeness;
  record += closeness;
}

void PeriodFinder::Guess::penalize() noexcept {
  fit *= 0.85F;
  record *= 0.9F;
}

Position PeriodFinder::Touches::nearest_to(Position at) const noexcept {
  Position nearest = 0;
  Position least = kReach;
  for (const Position touch : std::span(positions).first(count)) {
    if (distance_from(at, touch) >= least) continue;
    least = distance_from(at, touch);
    nearest = touch;
  }
  return nearest;
}

PeriodFinder::Touches PeriodFinder::touches_of(const Piece& piece) const noexcept {
  Touches touches;
  log_.for_each_touch(piece, [&](Position touch) {
    touches.positions[touches.count++] = touch;
    return touches.count < touches.positions.size();
  });
  return touches;
}

Position PeriodFinder::follow_touch(const Piece& piece) noexcept {
  Position repeated = 0;
  if (leader_ != nullptr && piece.ancestor != nullptr) {
    repeated = touches_of(*piece.ancestor).nearest_to(leader_->at);
    leader_->at = std::max(leader_->at, repeated);
    if (repeated != 0) leader_->confirmed_at = log_.end();
  }
  const Touches touches = touches_of(piece);
  for (Guess& guess : guesses_) {
    if (!log_.has(guess.at)) guess = {};
    if (guess.at == 0 || (&guess == leader_ && repeated != 0)) continue;
    const Position found = follow_own_touch(guess, piece, touches);
    if (&guess == leader_) repeated = found;
  }
  for (const Position touch : std::span(touches.positions).first(touches.count)) start_guess(touch);
  const unsigned generation_before = generation_;
  choose_leader();
  return generation_ == generation_before ? repeated : 0;
}

Position PeriodFinder::follow_own_touch(Guess& guess, const Piece& piece,
                                        const Touches& touches) noexcept {
  if (log_.end() - guess.confirmed_at > kEventsToLoseFaith) guess.penalize();
  if (touches.count == 0 || piece.birth > guess.at) return 0;  // it says nothing about the guess
  const Position found = touches.nearest_to(guess.at);
  if (found != 0) guess.confirmed_at = log_.end();
  // How often a kernel is seen to come back to a piece is a matter of chance.
  const bool is_back_soon = log_.end() - piece.last_touch < (log_.end() - guess.at) / 8;
  if (is_back_soon) return found;
  if (found == 0) return guess.penalize(), 0;
  guess.reward(1 - 0.5F * static_cast<float>(distance_from(guess.at, found)) / kReach);
  guess.at = found;
  if (guess.missed_births >= kMissesToLoseBirths) guess.last_birth = found;
  return found;
}

Position PeriodFinder::follow_birth(std::size_t bytes, Site site) noexcept {
  Position repeated = 0;
  for (Guess& guess : guesses_) {
    if (!log_.has(guess.at)) guess = {};
    if (guess.at == 0) continue;
    const Position found = follow_birth(guess, bytes, site);
    if (&guess == leader_) repeated = found;
  }
  const unsigned generation_before = generation_;
  choose_leader();
  return generation_ == generation_before ? repeated : 0;
}

Position PeriodFinder::follow_birth(Guess& guess, std::size_t bytes, Site site) const noexcept {
  const Position last = log_.has(guess.last_birth) ? guess.last_birth : guess.at;
  Position found = similar_birth_after(last, bytes, site);
  if (found == 0 || found != log_.birth_after(last)) {
    const Position confirming = similar_birth_after(guess.doubtful_birth, bytes, site);
    if (found == 0 && confirming == 0) return ++guess.missed_births, guess.penalize(), 0;
    if (confirming == 0) return guess.doubtful_birth = found;
    found = confirming;
  }
  guess.reward(1);
  guess.missed_births = guess.doubtful_birth = 0;
  guess.at = guess.last_birth = found;
  guess.confirmed_at = log_.end();
  return found;
}

Position PeriodFinder::similar_birth_after(Position at, std::size_t bytes,
                                           Site site) const noexcept {
  constexpr int kMostBirths = 6;
  Position found = 0;
  for (int tried = 0; tried < kMostBirths && (at = log_.birth_after(at)) != 0; ++tried) {
    if (log_[at].site != site) continue;
    if (log_[at].piece->block_bytes == bytes) return at;
    if (found == 0) found = at;
  }
  return found;
}

void PeriodFinder::start_guess(Position at) noexcept {
  Guess* weakest = nullptr;
  for (Guess& guess : guesses_) {
    if (guess.at == at) return;
    const bool may_go = &guess != leader_ && guess.fit < kFitOfNewGuess;
    if (may_go && (weakest == nullptr || guess.record < weakest->record)) weakest = &guess;
  }
  if (weakest != nullptr)
    *weakest = {.at = at, .last_birth = at, .confirmed_at = log_.end(), .fit = kFitOfNewGuess};
}

void PeriodFinder::choose_leader() noexcept {
  if (leader_ != nullptr && leader_->fit >= kFitToStayAhead) return;
  Guess* best = nullptr;
  for (Guess& guess : guesses_) {
    if (guess.fit >= kFitToLead && (best == nullptr || guess.record > best->record)) best = &guess;
  }
  if (best == nullptr && (leader_ == nullptr || leader_->fit >= kFitToBeBelieved)) return;
  leader_ = best;
  ++generation_;
}

}  // namespace tenure::detail
