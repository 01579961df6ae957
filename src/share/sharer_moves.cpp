// The part of Sharer that makes copies, and maps them in the place of pieces.

#include <algorithm>
#include <cstring>
#include <mutex>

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

/// For a stop. Only the bytes decide.
bool may_compare(const RemapGuard& guard, PagemapFile& pagemap, Extent pages) noexcept {
  if (!guard.may_replace(pages)) return false;
  const std::optional<PageStates> states = pagemap.read(pages);
  return states && !states->has_unreadable && take_spare_mappings(2) && note_frozen(pages);
}

}  // namespace

/// A stop has a cost of its own, so while more is coming, a little can wait.
void Sharer::carry_out() {
  thaw_abandoned();
  std::size_t ready_bytes = 0;
  for (const Piece* const piece : ready_) ready_bytes += piece->pages.bytes;
  if (ready_bytes < kBatchBytes / 2 && occasion_.is_loading && !occasion_.is_thorough)
    ready_.clear();
  for (Piece* const piece : ready_) {
    if (!look_at(*piece)) continue;
    const CopyPlace copy = index_.meet(piece->key.value, piece->pages.address, now_).copy;
    files_.open(copy.file) != nullptr ? moves_.push_back({piece, copy})
                                      : unpublished_.push_back(piece);
  }
  publish_unpublished();
  move_all();
}

void Sharer::move_all() {
  for (std::span<Move> rest = moves_; !rest.empty() && outcome_.obstacle == nullptr;)
    move_batch(take_front(rest, kBatchBytes, [](Move& move) { return move.piece->pages.bytes; }));
  moves_.clear();
}

void Sharer::publish_unpublished() {
  // A copy adds to the job's memory until its pieces have moved.
  const std::size_t most_copied = process_.most_copied_bytes();
  const std::size_t most_pending = std::min(kBatchBytes, most_copied / 64);
  const auto bytes_of = [](const Piece* piece) { return piece->pages.bytes; };
  std::size_t copied = index_.copied_bytes();
  std::size_t pending = 0;
  for (std::span<Piece*> rest = unpublished_; !rest.empty() && outcome_.obstacle == nullptr;) {
    const std::size_t wanted = files_.wanted_bytes();
    const std::span<Piece*> group = take_front(rest, wanted, bytes_of);
    std::size_t bytes = 0;
    for (const Piece* const piece : group) bytes += piece->pages.bytes;
    const bool will_have_more = occasion_.is_loading && bytes < wanted / 2;
    if (will_have_more || (copied += bytes) > most_copied) break;
    publish(group);
    if ((pending += bytes) >= most_pending) move_all(), pending = 0;
  }
}

void Sharer::publish(std::span<Piece*> pieces) {
  // Whole frames go first, and so lie on the copy's frames.
  std::ranges::stable_partition(pieces,
                                [](const Piece* one) { return one->pages.bytes == kFrameBytes; });
  std::vector<Piece*> claimed;
  std::vector<Extent> extents;
  for (Piece* const piece : pieces) {
    // Another process, or an earlier piece of this one, may have made a copy meanwhile.
    const CopyPlace latest = index_.meet(piece->key.value, piece->pages.address, now_).copy;
    if (latest != piece->copy && files_.open(latest.file) != nullptr) {
      moves_.push_back({piece, latest});
    } else if (index_.claim(piece->key.value, latest, now_)) {
      claimed.push_back(piece);
      extents.push_back(piece->pages);
    }
  }
  if (claimed.empty()) return;
  CopyPlace place;
  {
    const std::lock_guard no_fork(process_.fork_lock());
    place.file = files_.publish(extents);
  }
  for (Piece* const piece : claimed) {
    const std::uint64_t key = piece->key.value;
    const bool is_good = place.file != 0 && (piece->is_shared() || look_at(*piece));
    index_.announce(key, is_good ? place : CopyPlace());
    if (is_good) moves_.push_back({piece, place});
    place.offset += piece->pages.bytes;
  }
}

/// A forked child would keep a view, and so its copy, for good.
void Sharer::move_batch(std::span<Move> batch) {
  const std::lock_guard no_fork(process_.fork_lock());
  for (Move& move : batch) {
    const Piece& piece = *move.piece;
    if (process_.marks().mark(piece.block)) move.view = files_.view(move.copy, piece.pages);
    if (has_store_files()) (void)full_key(piece.pages);  // so that the stop waits for no disk
  }
  const auto work = [&](const RemapGuard& guard) {
    for (Move& move : batch) {
      const Extent pages = move.piece->pages;
      if (move.view.bytes == 0 || !may_compare(guard, pagemap_, pages)) continue;
      std::byte* const view = pointer_to(move.view.address);
      if (std::memcmp(view, pointer_to(pages.address), pages.bytes) != 0) {
        move.result = Move::Result::Different;
      } else if (move_pages(view, pages.bytes, pointer_to(pages.address), 0)) {
        move.result = Move::Result::Done;
      }
    }
  };
  outcome_.obstacle = process_.run_in_stop(std::ref(work));
  for (const Move& move : batch) finish(move);
}

void Sharer::finish(const Move& move) noexcept {
  Piece& piece = *move.piece;
  if (move.result == Move::Result::Done) {
    if (!piece.is_shared()) outcome_.gained_bytes += piece.pages.bytes, piece.shared_at = now_;
    has_news_ = true;
    return set_copy(piece, move.copy);
  }
  if (move.view.bytes != 0) unmap(move.view);
  if (outcome_.obstacle != nullptr) return;
  if (piece.is_shared()) {
    // It stays where it is, under a key that no other has.
    set_key(piece, {piece.key.value * 3 + piece.pages.address + 1});
  } else if (move.result == Move::Result::Different && !piece.is_fully_keyed) {
    piece.is_fully_keyed = true;
    set_key(piece, full_key(piece.pages));
  } else {
    strike(piece);
  }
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
    outcome_.obstacle = process_.run_in_stop(std::ref(work));
  }
  if (outcome_.obstacle == nullptr) abandoned_.clear();
}

}  // namespace tenure::detail
