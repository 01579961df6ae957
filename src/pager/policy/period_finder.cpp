#include "pager/policy/period_finder.hpp"

#include <algorithm>
#include <span>

#include "pager/policy/tuning.hpp"
namespace tenure::detail {
namespace {

/// A guess fits if it has found more events than it has missed, and a new one has done neither.
constexpr float kEvenFit = 0.5F;

Position distance_from(Position at, Position event) noexcept {
  return event > at ? event - at - 1 : at - event;
}

}  // namespace

void PeriodFinder::Guess::reward() noexcept {
  fit = 1 - frame_tuning::kFading * (1 - fit);
  ++record;
}

void PeriodFinder::Guess::penalize() noexcept {
  fit *= frame_tuning::kFading;
  record *= frame_tuning::kFading;
}

Position PeriodFinder::Touches::nearest_to(Position at) const noexcept {
  Position nearest = 0;
  Position least = frame_tuning::kReach;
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
  if (log_.end() - guess.confirmed_at > frame_tuning::kReach) guess.penalize();
  if (touches.count == 0 || piece.birth > guess.at) return 0;  // it says nothing about the guess
  const Position found = touches.nearest_to(guess.at);
  if (found != 0) guess.confirmed_at = log_.end();
  // How often a kernel is seen to come back to a piece is a matter of chance.
  const bool is_back_soon =
      log_.end() - piece.last_touch < (log_.end() - guess.at) / frame_tuning::kSmallDivisor;
  if (is_back_soon) return found;
  if (found == 0) return guess.penalize(), 0;
  guess.reward();
  guess.at = found;
  if (guess.missed_births >= frame_tuning::kMissesToLoseBirths) guess.last_birth = found;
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
  guess.reward();
  guess.missed_births = guess.doubtful_birth = 0;
  guess.at = guess.last_birth = found;
  guess.confirmed_at = log_.end();
  return found;
}

Position PeriodFinder::similar_birth_after(Position at, std::size_t bytes,
                                           Site site) const noexcept {
  Position found = 0;
  for (int tried = 0; tried < frame_tuning::kMostBirthsSkipped && (at = log_.birth_after(at)) != 0;
       ++tried) {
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
    const bool may_go = &guess != leader_ && guess.fit < kEvenFit;
    if (may_go && (weakest == nullptr || guess.record < weakest->record)) weakest = &guess;
  }
  if (weakest != nullptr)
    *weakest = {.at = at, .last_birth = at, .confirmed_at = log_.end(), .fit = kEvenFit};
}

void PeriodFinder::choose_leader() noexcept {
  if (leader_ != nullptr && leader_->fit >= kEvenFit) return;
  Guess* best = nullptr;
  for (Guess& guess : guesses_) {
    if (guess.fit >= frame_tuning::kFitToLead && (best == nullptr || guess.record > best->record))
      best = &guess;
  }
  if (best == leader_) return;
  leader_ = best;
  ++generation_;
}

}  // namespace tenure::detail
