// The part of Sharer that makes copies, and maps them in the place of pieces.

#include <algorithm>
#include <cstring>

#include "device/host_region.hpp"
#include "os/direct_mapping.hpp"
#include "remap/frozen_memory.hpp"
#include "share/sharer.hpp"

namespace tenure::detail {
namespace {

/// So much is compared and replaced in one stop, which then takes a few milliseconds.
constexpr std::size_t kBatchBytes = std::size_t{16} << 20;

/// Takes items from the front of a list, until they have so many bytes.
template <class Item, class Bytes>
std::span<Item> take_front(std::span<Item>& items, std::size_t wanted, Bytes bytes_of) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < items.size() && bytes < wanted;)
    bytes += bytes_of(items[count++]);
  const std::span<Item> front = items.first(count);
  items = items.subspan(count);
  return front;
}

}  // namespace

/// A stop has a cost of its own, so while more is coming, a little can wait. A program that fills
/// one large block cannot be made to wait in any call. So if it gets ahead, the stops are long, and
/// last through the copying that other processes do for it.
void Sharer::carry_out() {
  constexpr Seconds kLongestLingering{0.02};
  thaw_abandoned();
  std::size_t ready_bytes = 0;
  for (const Piece* const piece : ready_) ready_bytes += piece->pages.bytes;
  if (ready_bytes < kBatchBytes / 2 && occasion_.is_loading && !occasion_.is_thorough)
    ready_.clear();
  outcome_.is_behind = occasion_.is_loading && outcome_.expects_more && ready_bytes >= kBatchBytes;

  for (const Move& move : followed_) plan_move(move);
  for (Piece* const piece : ready_) {
    const CopyPlace copy = index_.meet(piece->key.value, piece->pages.address, now_).copy;
    files_.open(copy.file) != nullptr ? plan_move({piece, copy}) : unpublished_.push_back(piece);
  }
  const auto bytes_of = [](const Piece* piece) { return piece->pages.bytes; };
  for (std::span<Piece*> rest = unpublished_; !rest.empty() && outcome_.obstacle == nullptr;) {
    const std::size_t wanted = files_.wanted_bytes();
    const std::span<Piece*> group = take_front(rest, wanted, bytes_of);
    std::size_t bytes = 0;
    for (const Piece* const piece : group) bytes += piece->pages.bytes;
    const bool will_have_more = occasion_.is_loading && bytes < wanted / 2;
    if (will_have_more || index_.copied_bytes() + bytes > process_.most_copied_bytes()) break;
    plan_copy(group);
  }
  move_all(outcome_.is_behind && awaited_bytes_ >= kBatchBytes / 2 ? kLongestLingering : Seconds());
  outcome_.is_behind &= outcome_.gained_bytes + awaited_bytes_ != 0;
}

void Sharer::plan_move(const Move& move) {
  if (!move.is_to_new_copy && moved_bytes_ >= most_bytes_in_a_stop()) move_all();
  moved_pages_.push_back(move.piece->pages);
  moves_.push_back(move);
  moved_bytes_ += move.piece->pages.bytes;
}

std::size_t Sharer::most_bytes_in_a_stop() const noexcept {
  return outcome_.is_behind ? 4 * kBatchBytes : kBatchBytes;
}

void Sharer::plan_copy(std::span<Piece*> pieces) {
  // Whole frames go first, and so lie on the copy's frames.
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): it goes by their sizes
  std::stable_partition(pieces.begin(), pieces.end(),
                        [](const Piece* one) { return one->pages.bytes == kFrameBytes; });
  if (moved_bytes_ >= most_bytes_in_a_stop()) move_all();
  std::vector<Piece*> claimed;
  std::size_t bytes = 0;
  for (Piece* const piece : pieces) {
    // Another process, or an earlier piece of this one, may have made a copy meanwhile.
    const CopyPlace latest = index_.meet(piece->key.value, piece->pages.address, now_).copy;
    if (latest != piece->copy && files_.open(latest.file) != nullptr) {
      plan_move({piece, latest});
    } else if (index_.claim(piece->key.value, latest, now_)) {
      claimed.push_back(piece);
      bytes += piece->pages.bytes;
    } else {
      awaited_bytes_ += piece->pages.bytes;
    }
  }
  CopyPlace place{.file = bytes != 0 ? files_.create(bytes) : 0};
  if (place.file != 0) index_.own().charged_bytes += bytes;  // before another process looks
  for (Piece* const piece : claimed) {
    place.file != 0 ? plan_move({piece, place, /*is_to_new_copy=*/true})
                    : index_.announce(piece->key.value, {});
    place.offset += piece->pages.bytes;
  }
}

void Sharer::move_all(Seconds lingering) {
  for (Move& move : moves_) {
    if (!process_.marks().mark(move.piece->block)) outcome_.obstacle = "it has no addresses left";
    if (has_store_files())
      (void)keys_.full_key(move.piece->pages);  // so that the stop waits for no disk
  }
  const auto work = [&](const RemapGuard& guard) {
    move_in_stop(guard);
    if (lingering != Seconds()) index_.linger(lingering);
  };
  if (outcome_.obstacle == nullptr && (!moves_.empty() || lingering != Seconds()))
    run_in_stop(std::ref(work));
  for (const Move& move : moves_) finish(move);
  moves_.clear(), moved_pages_.clear(), moved_bytes_ = 0;
}

/// A copy adds to the job's memory until its pieces have moved, so each is filled just before.
void Sharer::move_in_stop(const RemapGuard& guard) noexcept {
  bool is_filled = false;
  std::size_t mapped_bytes = mapped_bytes_;
  for (std::size_t index = 0; index < moves_.size(); ++index) {
    Move& move = moves_[index];
    if (move.is_to_new_copy && move.copy.offset == 0) {
      std::size_t end = index + 1;
      while (end < moves_.size() && moves_[end].copy.file == move.copy.file) ++end;
      is_filled = files_.fill(move.copy.file, std::span(moved_pages_).subspan(index, end - index));
    }
    if (!move.is_to_new_copy || is_filled) move.result = replace(guard, move);
    if (move.result != Move::Result::Done) continue;
    if (move.is_to_new_copy) index_.announce(move.piece->key.value, move.copy);
    if (!move.piece->is_shared()) mapped_bytes += move.piece->pages.bytes;
  }
  process_.note_copies(mapped_bytes, index_.own().charged_bytes);
}

/// Only the bytes decide.
Sharer::Move::Result Sharer::replace(const RemapGuard& guard, const Move& move) noexcept {
  const Piece& piece = *move.piece;
  const Extent pages = piece.pages;
  // A guard page would fault in the comparison.
  if (!guard.may_replace(pages) || !pagemap_.read(pages)) return Move::Result::Refused;
  if (!piece.is_shared() && !piece.is_fully_keyed &&
      keys_.sample_key(pages).value != piece.key.value)
    return Move::Result::Outdated;
  const Extent view =
      take_spare_mappings(2) && note_frozen(pages) ? files_.view(move.copy, pages) : Extent();
  if (view.bytes == 0) return Move::Result::Refused;
  const bool is_equal =
      std::memcmp(pointer_to(view.address), pointer_to(pages.address), pages.bytes) == 0;
  if (is_equal && move_pages(pointer_to(view.address), pages.bytes, pointer_to(pages.address), 0))
    return Move::Result::Done;
  unmap(view);
  return is_equal ? Move::Result::Refused : Move::Result::Different;
}

void Sharer::finish(const Move& move) noexcept {
  Piece& piece = *move.piece;
  if (move.result == Move::Result::Done) {
    if (!piece.is_shared()) outcome_.gained_bytes += piece.pages.bytes, piece.shared_at = now_;
    has_news_ = true;
    return set_copy(piece, move.copy);
  }
  if (move.is_to_new_copy) index_.announce(piece.key.value, {});
  if (outcome_.obstacle != nullptr) return;
  if (piece.is_shared()) {
    // It stays where it is, under a key that no other has.
    set_key(piece, {piece.key.value * 3 + piece.pages.address + 1});
  } else if (move.result == Move::Result::Outdated) {
    set_key(piece, {});
  } else if (move.result == Move::Result::Different && !piece.is_fully_keyed) {
    piece.is_fully_keyed = true;
    set_key(piece, keys_.full_key(piece.pages));
  } else {
    strike(piece);
  }
}

void Sharer::run_in_stop(const std::function<void(const RemapGuard&)>& work) noexcept {
  const auto count_and_work = [&](const RemapGuard& guard) {
    mapping_count_ = guard.mappings().size();
    work(guard);
  };
  outcome_.obstacle = process_.run_in_stop(std::ref(count_and_work));
}

/// Otherwise they would keep a copy alive that nobody reads.
void Sharer::thaw_abandoned() noexcept {
  const auto bytes_of = [](Extent pages) { return pages.bytes; };
  std::span<Extent> rest = abandoned_;
  while (!rest.empty() && outcome_.obstacle == nullptr) {
    const std::span<Extent> batch = take_front(rest, kBatchBytes / 2, bytes_of);
    const auto work = [&](const RemapGuard& guard) {
      for (const Extent pages : batch) (void)guard.thaw(pages, /*only_copies=*/true);
    };
    run_in_stop(std::ref(work));
  }
  if (outcome_.obstacle == nullptr) abandoned_.clear();
}

}  // namespace tenure::detail
