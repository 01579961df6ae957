#include "pager/policy/forecast.hpp"

#include <algorithm>

#include "pager/policy/tuning.hpp"
namespace tenure::detail {
namespace {

void part_from_heir(Piece& piece) noexcept {
  if (piece.heir != nullptr) piece.heir->ancestor = nullptr;
  piece.heir = nullptr;
}

}  // namespace

void Forecast::reserve(std::size_t pieces) {
  // Enough for a step that goes over everything a few dozen times, and for the one before it.
  constexpr std::size_t kEventsPerPiece = 64;
  pieces_.reserve(pieces);
  log_.grow_to_hold(kEventsPerPiece * (live_pieces_ + pieces));
}

Piece& Forecast::new_piece() noexcept {
  ++live_pieces_;
  return pieces_.take();
}

void Forecast::note_birth(Piece& first, Site site) noexcept {
  const Position repeated = finder_.follow_birth(first.block_bytes, site);
  Piece* ancestor = repeated != 0 ? log_[repeated].piece : nullptr;
  for_each_piece(first, [&](Piece& piece) {
    piece.birth = now();
    if (ancestor == nullptr) return;
    part_from_heir(*ancestor);
    ancestor->heir = &piece;
    piece.ancestor = ancestor;
    ancestor = ancestor->next_in_block;
  });
  append({.piece = &first, .site = site, .kind = Event::Kind::Birth});
}

void Forecast::note_touch(Piece& piece) noexcept {
  if (piece.last_touch != 0 && now() - piece.last_touch <= frame_tuning::kEventsOfOneTouch) return;
  const Position repeated = finder_.follow_touch(piece);
  if (repeated != 0) log_[repeated].repeated_in = stamp();
  const Position gap = piece.last_touch != 0 ? now() - piece.last_touch : 0;
  piece.last_touch = now();
  append({.piece = &piece,
          .gap = static_cast<std::uint32_t>(std::min<Position>({gap, now() - 1, UINT32_MAX}))});
}

void Forecast::note_death(Piece& first) noexcept {
  for_each_piece(first, [&](Piece& piece) {
    piece.death = now();
    if (piece.ancestor != nullptr) part_from_heir(*piece.ancestor);
    --live_pieces_;
  });
  append({.piece = &first, .kind = Event::Kind::Death});
}

void Forecast::append(Event event) noexcept {
  event.delay = std::exchange(delay_, {});
  const Event forgotten = log_.append(event);
  if (forgotten.kind != Event::Kind::Death) return;
  for_each_piece(*forgotten.piece, [&](Piece& piece) {
    part_from_heir(piece);
    pieces_.give_back(piece);
  });
}

Position Forecast::next_use(const Piece& piece) const noexcept {
  if (cursor() == 0) return 0;
  Position next = piece.birth <= cursor() ? next_touch(piece) : 0;
  if (piece.ancestor == nullptr) return next;
  for (const Position inherited : {next_touch(*piece.ancestor), piece.ancestor->death}) {
    if (is_awaited(inherited) && (next == 0 || inherited < next)) next = inherited;
  }
  return next;
}

Position Forecast::next_touch(const Piece& piece) const noexcept {
  const Position first = first_awaited();
  Position next = 0;
  log_.for_each_touch(piece, [&](Position touch) {
    if (is_awaited(touch)) next = touch;
    return touch > first;
  });
  return next;
}

Position Forecast::first_awaited() const noexcept {
  const Position late =
      std::min(frame_tuning::kMostLate, (now() - cursor()) / frame_tuning::kSmallDivisor);
  return log_.has(cursor() - late) ? cursor() - late + 1 : cursor() + 1;
}

bool Forecast::is_awaited(Position position) const noexcept {
  if (cursor() == 0 || !log_.has(position) || position < first_awaited()) return false;
  const Event& event = log_[position];
  return event.kind == Event::Kind::Touch ? event.repeated_in != stamp() : position > cursor();
}

/// Never 0, which a new event has.
std::uint8_t Forecast::stamp() const noexcept { return 1 + generation() % UINT8_MAX; }

/// A piece takes memory at its first touch.
std::ptrdiff_t Forecast::bytes_taken_by(const Event& event) noexcept {
  if (event.kind == Event::Kind::Touch) {
    return event.gap == 0 ? static_cast<std::ptrdiff_t>(event.piece->memory.bytes) : 0;
  }
  std::size_t touched = 0;
  for_each_piece(*event.piece, [&](const Piece& piece) {
    if (piece.last_touch != 0) touched += piece.memory.bytes;
  });
  return -static_cast<std::ptrdiff_t>(touched);
}

}  // namespace tenure::detail
