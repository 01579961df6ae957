// The part of Sharer that decides which pieces to share, and which no longer.

#include "share/sharer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/clock.hpp"
#include "remap/frozen_memory.hpp"

namespace tenure::detail {
namespace {

constexpr std::size_t kSmallPieceBytes = SharedBlocks::kLeastBytes;

std::size_t page_count(Extent pages) noexcept { return pages.bytes / kernel_page_bytes(); }

}  // namespace

Sharer::Outcome Sharer::pass(Occasion occasion, Seconds now) {
  constexpr Seconds kMostPatience{256};
  occasion_ = occasion, now_ = now, outcome_ = {};
  has_wasted_ = false;
  ready_.clear(), unpublished_.clear(), followed_.clear();
  awaited_bytes_ = 0;
  const Seconds time_before = read_clock(CLOCK_THREAD_CPUTIME_ID);
  index_.review();
  follow_blocks();
  review_pieces();
  if (has_wasted_) patience_ = std::min(2 * patience_, kMostPatience);
  outcome_.looking_time = read_clock(CLOCK_THREAD_CPUTIME_ID) - time_before;

  carry_out();
  has_news_ |= files_.close_unused();
  charged_bytes_ = files_.charged_bytes();
  index_.report(mapped_bytes_, charged_bytes_, occasion.is_loading);
  if (std::exchange(has_news_, false)) index_.ring_others();
  return outcome_;
}

std::size_t Sharer::inherited_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const Piece& piece : pieces_) bytes += piece.may_be_inherited ? piece.pages.bytes : 0;
  return bytes;
}

/// A piece keeps its record for as long as a block has one with the same pages.
void Sharer::follow_blocks() {
  std::vector<Extent> blocks = process_.blocks();
  std::ranges::sort(blocks, {}, &Extent::address);
  MappedVector<Piece> pieces;
  pieces.reserve(pieces_.size() + blocks.size());
  auto old = pieces_.begin();
  const auto is_known = [&](Extent block, std::uintptr_t at) {
    for (; old != pieces_.end() && old->pages.address < at; ++old) end_piece(*old);
    return old != pieces_.end() && old->pages.address == at && old->block == block.address &&
           (!old->is_shared() || process_.marks().is_marked(block.address));
  };
  for (Extent block : blocks) {
    if (block.bytes < SharedBlocks::kLeastBytes || block.address % kernel_page_bytes() != 0)
      continue;
    block.bytes = align_down(block.bytes, kernel_page_bytes());
    for (std::uintptr_t at = block.address; at < block.end(); at = pieces.back().pages.end()) {
      const bool has_record = is_known(block, at);
      const bool is_small = (at - block.address) % kFrameBytes != 0 ||
                            (has_record && old->is_small != old->changes_size);
      const bool was_rejoined = has_record && (old->was_rejoined || (old->is_small && !is_small));
      const Piece fresh{
          .pages = block.overlap({at, is_small ? kSmallPieceBytes : kFrameBytes}),
          .block = block.address,
          .is_awaited = occasion_.has_grown,
          .is_small = is_small,
          .was_rejoined = was_rejoined,
          .may_be_inherited = !has_passed_ && process_.marks().is_marked(block.address)};
      pieces.push_back(has_record && old->pages.bytes == fresh.pages.bytes ? *old++ : fresh);
    }
  }
  for (; old != pieces_.end(); ++old) end_piece(*old);
  pieces_ = std::move(pieces);
  has_passed_ = true;
}

void Sharer::end_piece(Piece& piece) {
  constexpr int kPatiencesWorthSharing = 4;
  if (piece.is_shared()) {
    // It was freed just before it was shared, or by a workspace that knows nothing of sharing.
    if (process_.marks().is_marked(piece.block)) abandoned_.push_back(piece.pages);
    has_wasted_ |=
        !piece.was_hurried && now_ - piece.shared_at < kPatiencesWorthSharing * patience_;
  }
  set_copy(piece, {});
  set_key(piece, {});
}

/// A block is usually filled from its start, so a quick pass leaves it at the first long gap.
void Sharer::review_pieces() {
  constexpr std::size_t kLongGap = 4 * kFrameBytes;
  std::size_t gap = 0;
  bool is_all_shared = false;
  for (Piece& piece : pieces_) {
    if (piece.pages.address == piece.block) gap = 0, is_all_shared = true;
    is_all_shared &= piece.is_shared();
    const bool is_last = &piece == &pieces_.back() || (&piece)[1].block != piece.block;
    if (is_last && is_all_shared && piece.pages.end() - piece.block >= kFrameBytes)
      process_.marks().note_shared_whole(piece.pages.end() - piece.block);
    if (piece.is_shared()) {
      review_shared(piece);
    } else {
      review_private(piece, occasion_.is_thorough || (!piece.is_steady && gap < kLongGap));
    }
    gap = piece.key.value == 0 && piece.filled_pages == 0 ? gap + piece.pages.bytes : 0;
  }
}

void Sharer::review_private(Piece& piece, bool must_look) {
  if (piece.may_be_inherited && occasion_.is_thorough) review_inherited(piece);
  if (!has_mappings_for(piece)) return set_key(piece, {});
  if (must_look) look_at(piece);
  piece.changes_size = occasion_.is_thorough && should_rejoin(piece);
  outcome_.has_unsettled |= piece.changes_size;
  if (piece.changes_size) return;
  if (piece.key.value == 0) {
    outcome_.expects_more |= piece.is_awaited;
    piece.changes_size = piece.is_steady && piece.pages.bytes > kSmallPieceBytes &&
                         piece.filled_pages * kernel_page_bytes() >= kSmallPieceBytes &&
                         index_.has_company();
    outcome_.has_unsettled |= piece.changes_size;
    return;
  }
  outcome_.has_loaded_more |= std::exchange(piece.is_awaited, false);
  // Zeros wait to be written, unless they are the padding of something that is shared.
  if (piece.key.is_zero && !process_.marks().is_marked(piece.block)) return;

  const ShareIndex::Meeting meeting = index_.meet(piece.key.value, piece.pages.address, now_);
  const CopyFiles::File* const known = files_.find(meeting.copy.file);
  const bool has_foreign_copy = meeting.copy.file != 0 && (known == nullptr || !known->is_own) &&
                                files_.open(meeting.copy.file) != nullptr;
  const bool is_loaded_twice =
      occasion_.is_loading && meeting.partner == ShareIndex::Partner::Foreign;
  const bool is_settled = now_ - piece.keyed_at >= time_to_settle(piece);
  const bool may_hurry = (has_foreign_copy || is_loaded_twice) && !occasion_.is_churning &&
                         piece.strikes == 0 && !piece.key.is_uniform;
  const bool has_partner = meeting.partner != ShareIndex::Partner::None;
  outcome_.has_unsettled |= has_partner || meeting.copy.file != 0;
  if (!is_settled && !may_hurry) return;
  if (!has_partner && files_.open(meeting.copy.file) == nullptr) {
    piece.changes_size =
        is_settled && piece.pages.bytes > kSmallPieceBytes && is_beside_shared(piece);
    outcome_.has_unsettled |= piece.changes_size;
    return;
  }
  piece.was_hurried = occasion_.is_loading || !is_settled;
  ready_.push_back(&piece);
}

/// A piece can cost two of the process's mappings. The program keeps half of all, and small pieces
/// may not use up what large ones need.
bool Sharer::has_mappings_for(const Piece& piece) const noexcept {
  return mapping_count_ + 2 * ready_.size() <
         most_mappings_ / (piece.pages.bytes == kFrameBytes ? 2 : 4);
}

/// A forked child maps its parent's copies, and must let go of those that it has overwritten.
void Sharer::review_inherited(Piece& piece) {
  const std::optional<PageStates> states = pagemap_.read(piece.pages);
  const bool is_written = states && states->dirty.count() > page_count(piece.pages) / 2;
  if (!is_written) return;
  abandoned_.push_back(piece.pages);
  piece.may_be_inherited = false;
}

/// It may have been split too early, while its thread was held up in the middle of filling it.
bool Sharer::should_rejoin(const Piece& first) noexcept {
  if (!first.is_small || first.was_rejoined ||
      (first.pages.address - first.block) % kFrameBytes != 0)
    return false;
  Extent whole{first.pages.address, 0};
  for (const Piece& piece : std::span(pieces_).subspan(&first - pieces_.data())) {
    if (piece.block != first.block || whole.bytes == kFrameBytes) break;
    if (piece.is_shared() || piece.key.value == 0) return false;
    whole.bytes += piece.pages.bytes;
  }
  return index_.knows(keys_.sample_key(whole).value);
}

bool Sharer::is_beside_shared(const Piece& piece) const noexcept {
  const auto is_shared_at = [&](std::size_t index) {
    return index < pieces_.size() && pieces_[index].block == piece.block &&
           pieces_[index].is_shared();
  };
  const auto index = static_cast<std::size_t>(&piece - pieces_.data());
  return is_shared_at(index - 1) || is_shared_at(index + 1);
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
    if (files_.open(latest.file) != nullptr) return followed_.push_back({&piece, latest});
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
  constexpr Seconds kTimeToBeSteady{0.05};
  const std::optional<PageStates> states = pagemap_.read(piece.pages);
  const bool may_be_of_file = has_store_files() && may_be_frozen(piece.pages);
  const PageSet own = !states          ? PageSet()
                      : may_be_of_file ? states->unshared
                                       : states->unshared & states->dirty;
  if (own.count() != page_count(piece.pages)) {
    if (may_be_of_file && piece.key.value != 0) return true;
    const auto filled = static_cast<std::uint16_t>(own.count());
    if (std::exchange(piece.filled_pages, filled) != filled || piece.key.value != 0)
      set_key(piece, {});
    piece.is_steady = filled != 0 && now_ - piece.keyed_at > kTimeToBeSteady;
    return false;
  }
  piece.filled_pages = 0;
  const PieceKey key =
      piece.is_fully_keyed ? keys_.full_key(piece.pages) : keys_.sample_key(piece.pages);
  if (key.value == piece.key.value) {
    piece.is_steady = key.value != 0 && !key.is_zero && now_ - piece.keyed_at > 4 * kTimeToBeSteady;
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
    mapping_count_ -= std::min<std::size_t>(mapping_count_, 2);
  }
  piece.copy = copy;
  if (!piece.is_shared()) return;
  files_.find(copy.file)->used_bytes += piece.pages.bytes;
  mapped_bytes_ += piece.pages.bytes;
  mapping_count_ += 2;
}

}  // namespace tenure::detail
