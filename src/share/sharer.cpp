// The part of Sharer that decides which pieces to share, and which no longer.

#include "share/sharer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::detail {
namespace {

std::size_t page_count(Extent pages) noexcept { return pages.bytes / kernel_page_bytes(); }

}  // namespace

Sharer::Outcome Sharer::pass(Occasion occasion, Seconds now) {
  constexpr Seconds kMostPatience{256};
  occasion_ = occasion, now_ = now, outcome_ = {};
  has_wasted_ = has_news_ = false;
  unpublished_.clear(), moves_.clear();
  const Seconds time_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
  index_.review();
  follow_blocks();
  std::uintptr_t unfilled_block = 0;
  for (Piece& piece : pieces_)
    piece.is_shared() ? review_shared(piece) : review_private(piece, unfilled_block);
  if (has_wasted_) patience_ = std::min(2 * patience_, kMostPatience);
  outcome_.looking_time = read_clock(CLOCK_THREAD_CPUTIME_ID) - time_before;

  carry_out();
  has_news_ |= files_.close_unused();
  charged_bytes_ = files_.charged_bytes();
  index_.report(mapped_bytes_, charged_bytes_);
  if (has_news_) index_.ring_others();
  return outcome_;
}

/// A piece keeps its record for as long as a block has one with the same pages.
void Sharer::follow_blocks() {
  std::vector<Extent> blocks = process_.blocks();
  std::ranges::sort(blocks, {}, &Extent::address);
  MappedVector<Piece> pieces;
  pieces.reserve(pieces_.size() + blocks.size());
  auto old = pieces_.begin();
  for (const Extent block : blocks) {
    if (block.bytes < SharedBlocks::kLeastBytes || block.address % kernel_page_bytes() != 0)
      continue;
    const Extent whole_pages{block.address, align_down(block.bytes, kernel_page_bytes())};
    for (std::uintptr_t at = block.address; at < whole_pages.end(); at += kFrameBytes) {
      const Extent pages = whole_pages.overlap({at, kFrameBytes});
      for (; old != pieces_.end() && old->pages.address < at; ++old) end_piece(*old);
      const bool is_known = old != pieces_.end() && old->pages.address == at &&
                            old->pages.bytes == pages.bytes && old->block == block.address &&
                            (!old->is_shared() || process_.marks().is_marked(block.address));
      pieces.push_back(
          is_known
              ? *old++
              : Piece{.pages = pages, .block = block.address, .is_awaited = occasion_.has_grown});
    }
  }
  for (; old != pieces_.end(); ++old) end_piece(*old);
  pieces_ = std::move(pieces);
}

void Sharer::end_piece(Piece& piece) {
  constexpr int kPatiencesWorthSharing = 4;
  if (piece.is_shared()) {
    // It was freed just before it was shared, so nobody has put fresh memory there.
    if (process_.marks().is_marked(piece.block)) abandoned_.push_back(piece.pages);
    has_wasted_ |=
        !piece.was_hurried && now_ - piece.shared_at < kPatiencesWorthSharing * patience_;
  }
  set_copy(piece, {});
  set_key(piece, {});
}

/// A block is usually filled from its start, so a quick pass leaves it at the first gap.
void Sharer::review_private(Piece& piece, std::uintptr_t& unfilled_block) {
  const bool must_look =
      occasion_.is_thorough || (!piece.is_steady && piece.block != unfilled_block);
  if (must_look) look_at(piece);
  if (piece.key.value == 0) {
    unfilled_block = piece.block;
    outcome_.expects_more |= piece.is_awaited;
    return;
  }
  outcome_.has_loaded_more |= std::exchange(piece.is_awaited, false);

  const ShareIndex::Meeting meeting = index_.meet(piece.key.value, piece.pages.address, now_);
  const CopyFiles::File* const known = files_.find(meeting.copy.file);
  const bool is_foreign = meeting.partner == ShareIndex::Partner::Foreign ||
                          (meeting.copy.file != 0 && (known == nullptr || !known->is_own));
  const bool is_settled = now_ - piece.keyed_at >= time_to_settle(piece);
  const bool may_hurry =
      occasion_.is_loading && is_foreign && piece.strikes == 0 && !piece.key.is_uniform;
  const bool has_partner = meeting.partner != ShareIndex::Partner::None;
  outcome_.has_unsettled |= has_partner || meeting.copy.file != 0;
  if (!is_settled && !may_hurry) return;
  const bool has_copy = files_.open(meeting.copy.file) != nullptr;
  if ((!has_copy && !has_partner) || (!must_look && !look_at(piece))) return;
  piece.was_hurried = occasion_.is_loading;
  has_copy ? moves_.push_back({&piece, meeting.copy}) : unpublished_.push_back(&piece);
}

/// All follow the index, so two copies of the same bytes do not last.
void Sharer::review_shared(Piece& piece) {
  if (occasion_.is_thorough && has_been_written(piece)) {
    abandoned_.push_back(piece.pages);
    set_copy(piece, {});
    return strike(piece);
  }
  const CopyPlace latest = index_.meet(piece.key.value, piece.pages.address, now_).copy;
  if (latest != piece.copy) {
    if (files_.open(latest.file) != nullptr) return moves_.push_back({&piece, latest});
    if (index_.claim(piece.key.value, latest, now_)) index_.announce(piece.key.value, piece.copy);
  }
  // A copy cannot shrink, so one that has lost many of its pieces is made anew.
  const CopyFiles::File& file = *files_.find(piece.copy.file);
  if (occasion_.is_thorough && !occasion_.is_loading && file.used_bytes < file.bytes / 4 * 3)
    unpublished_.push_back(&piece);
}

/// Returns whether it has the key that it had. Pages that a forked relative maps too are held once
/// already. Those that have gone to the disk keep their key.
bool Sharer::look_at(Piece& piece) noexcept {
  constexpr Seconds kTimeToBeSteady{0.2};
  const std::optional<PageStates> states = pagemap_.read(piece.pages);
  if (!states || states->unshared.count() != page_count(piece.pages)) {
    const bool is_paged_out = states && has_store_files() && may_be_frozen(piece.pages);
    if (is_paged_out && piece.key.value != 0) return true;
    return set_key(piece, {}), false;
  }
  const PieceKey key = piece.is_fully_keyed ? full_key(piece.pages) : sample_key(piece.pages);
  if (key.value == piece.key.value) {
    piece.is_steady = now_ - piece.keyed_at > kTimeToBeSteady;
    return true;
  }
  piece.is_fully_keyed ? strike(piece) : set_key(piece, key);
  return false;
}

/// A few changed pages, such as one with a count of references, leave the rest worth sharing.
bool Sharer::has_been_written(const Piece& piece) noexcept {
  const std::optional<PageStates> states = pagemap_.read(piece.pages);
  if (states && states->dirty.count() > page_count(piece.pages) / 2) return true;
  if (!has_store_files() && states && states->clean.any()) return false;
  // Changed pages may have been frozen, or all may have been discarded.
  std::size_t bytes = 0;
  const auto add = [&](const Mapping& part) { bytes += part.is_copy ? part.pages.bytes : 0; };
  return maps_.for_each_in(piece.pages, add) && bytes < piece.pages.bytes / 2;
}

Seconds Sharer::time_to_settle(const Piece& piece) const noexcept {
  return patience_ * std::pow(4, piece.strikes);
}

void Sharer::set_key(Piece& piece, PieceKey key) noexcept {
  if (piece.key.value != 0) index_.withdraw(piece.key.value, piece.pages.address);
  piece.key = key;
  piece.keyed_at = now_;
  piece.is_steady = false;
  piece.is_fully_keyed &= key.value != 0;
}

void Sharer::strike(Piece& piece) noexcept {
  constexpr int kMostStrikes = 8;
  piece.strikes = static_cast<std::uint8_t>(std::min(piece.strikes + 1, kMostStrikes));
  set_key(piece, {});
}

void Sharer::set_copy(Piece& piece, CopyPlace copy) noexcept {
  if (piece.is_shared()) {
    files_.find(piece.copy.file)->used_bytes -= piece.pages.bytes;
    mapped_bytes_ -= piece.pages.bytes;
  }
  piece.copy = copy;
  if (!piece.is_shared()) return;
  files_.find(copy.file)->used_bytes += piece.pages.bytes;
  mapped_bytes_ += piece.pages.bytes;
}

}  // namespace tenure::detail
