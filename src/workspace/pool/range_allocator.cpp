#include "workspace/pool/range_allocator.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <limits>
#include <new>
#include <utility>

#include "base/align.hpp"

namespace tenure::detail {
namespace {

std::uint64_t scramble(std::uint64_t value) noexcept {
  value *= 0x9e3779b97f4a7c15;
  return (value ^ value >> 32) * 0xd6e8feb86659fd93;
}

}  // namespace

void RangeAllocator::add_range(std::uintptr_t address, std::size_t size) {
  reserve_for(1);
  const Index span = new_span();
  spans_[span] = {.address = address, .size = size};
  insert_free(span);
}

bool RangeAllocator::remove_range_if_free(std::uintptr_t address, std::size_t size) noexcept {
  const Index span = first_free_from(size, address);
  if (span == kNone || spans_[span].address != address || spans_[span].size != size) return false;
  assert(spans_[span].before == kNone && spans_[span].after == kNone);
  erase_free(span);
  recycle(span);
  return true;
}

std::uintptr_t RangeAllocator::remove_any_free_range(std::size_t size) noexcept {
  const Index span = first_free_from(size, 0);
  if (span == kNone) return 0;
  const std::uintptr_t address = spans_[span].address;
  return remove_range_if_free(address, size) ? address : 0;
}

std::vector<RangeAllocator::Index> RangeAllocator::free_spans() const {
  std::vector<Index> found;
  for (Index span = 1; span < spans_.size(); ++span) {
    if (!spans_[span].is_taken() && spans_[span].size != 0) found.push_back(span);
  }
  return found;
}

RangeAllocator::Index RangeAllocator::remove_part(Index span, std::span<std::byte> part) {
  reserve_for(1);
  erase_free(span);
  if (const std::size_t skipped = address_of(part.data()) - spans_[span].address; skipped != 0) {
    insert_free(std::exchange(span, split(span, skipped)));
  }
  const Index rest = spans_[span].size > part.size() ? split(span, part.size()) : kNone;
  if (rest != kNone) insert_free(rest);
  spans_[spans_[span].before].after = kNone;
  spans_[spans_[span].after].before = kNone;
  recycle(span);
  return rest;
}

std::uintptr_t RangeAllocator::take(std::size_t size, std::size_t alignment, BlockNote note,
                                    std::size_t phase) {
  assert(size != 0 && size % kGranule == 0);
  const auto skipped_in = [&](Index span) {
    return (phase - spans_[span].address) & (alignment - 1);
  };
  Index span = first_free_from(size, 0);
  if (span != kNone && skipped_in(span) + size > spans_[span].size) {
    span = first_free_from(size + alignment - kGranule, 0);
  }
  if (span == kNone) return 0;

  if (unused_spans_ < 2 || live_blocks_ >= buckets_.size()) reserve_for(1);
  erase_free(span);
  if (const std::size_t skipped = skipped_in(span); skipped != 0) {
    const Index gap = std::exchange(span, split(span, skipped));
    insert_free(gap);
  }
  if (spans_[span].size > size) insert_free(split(span, size));

  mark_taken(span, note);
  return spans_[span].address;
}

inline RangeAllocator::Index RangeAllocator::taken_at(std::uintptr_t address) noexcept {
  if (live_blocks_ == 0) return kNone;
  Index span = bucket_of(address);
  while (span != kNone && spans_[span].address != address) span = spans_[span].left;
  return span;
}

BlockNote* RangeAllocator::note_of(std::uintptr_t address) noexcept {
  const Index span = taken_at(address);
  return span != kNone ? &spans_[span].note : nullptr;
}

std::size_t RangeAllocator::size_at(std::uintptr_t address) noexcept {
  return spans_[taken_at(address)].size;
}

void RangeAllocator::cut(std::uintptr_t address, std::size_t size, const BlockNote& note) {
  reserve_for(1);
  const Index span = taken_at(address);
  assert(span != kNone && size <= spans_[span].size);
  spans_[span].note = note;
  if (spans_[span].size > size) mark_taken(split(span, size), {});
}

bool RangeAllocator::resize(std::uintptr_t address, std::size_t size) {
  reserve_for(1);
  const Index span = taken_at(address);
  assert(span != kNone && size != 0 && size % kGranule == 0);
  const Index next = spans_[span].after;
  const bool is_next_free = next != kNone && !spans_[next].is_taken();
  if (size > spans_[span].size + (is_next_free ? spans_[next].size : 0)) return false;
  if (is_next_free) {
    erase_free(next);
    absorb_next(span);
  }
  if (spans_[span].size > size) insert_free(split(span, size));
  return true;
}

void RangeAllocator::compact() noexcept {
  constexpr std::size_t kLeastWorthwhile = 4096;
  const std::size_t used = spans_.size() - unused_spans_;
  if (spans_.size() < kLeastWorthwhile || used > spans_.size() / 4) return;
  RangeAllocator copy;
  try {
    copy.reserve_for(used);
  } catch (const std::bad_alloc&) {
    return;
  }
  for (Index first = 1; first < spans_.size(); ++first) {
    if (spans_[first].size == 0 || spans_[first].before != kNone) continue;
    Index last_copied = kNone;
    for (Index span = first; span != kNone; span = spans_[span].after) {
      last_copied = copy.append(spans_[span], last_copied);
    }
  }
  *this = std::move(copy);
  assert(is_consistent());
}

RangeAllocator::Index RangeAllocator::append(const Span& span, Index before) noexcept {
  const Index added = new_span();
  spans_[added] = {.address = span.address, .size = span.size, .before = before};
  spans_[before].after = added;
  span.is_taken() ? mark_taken(added, span.note) : insert_free(added);
  return added;
}

bool RangeAllocator::is_consistent() const noexcept {
  std::size_t taken = 0;
  std::size_t unused = 0;
  for (Index index = 1; index < spans_.size(); ++index) {
    const Span& span = spans_[index];
    if (span.size == 0) {
      ++unused;
      continue;
    }
    taken += span.is_taken() ? 1 : 0;
    if (!span.is_taken() && bins_[bin_of(span.size)] == kNone) return false;
    if (span.after == kNone) continue;
    const Span& next = spans_[span.after];
    if (next.before != index || next.address != span.address + span.size ||
        (!span.is_taken() && !next.is_taken())) {
      return false;
    }
  }
  return taken == live_blocks_ && unused == unused_spans_;
}

void RangeAllocator::mark_taken(Index span, const BlockNote& note) noexcept {
  Span& taken = spans_[span];
  taken.right = kTaken;
  taken.note = note;
  taken.left = std::exchange(bucket_of(taken.address), span);
  ++live_blocks_;
}

std::optional<RangeAllocator::Freed> RangeAllocator::give_back(std::uintptr_t address) noexcept {
  if (live_blocks_ == 0) return std::nullopt;
  Index* link = &bucket_of(address);
  while (*link != kNone && spans_[*link].address != address) link = &spans_[*link].left;
  Index span = *link;
  if (span == kNone) return std::nullopt;
  *link = spans_[span].left;
  --live_blocks_;
  spans_[span].right = kNone;
  Freed freed{spans_[span].size, spans_[span].note, false};

  const auto is_free = [&](Index other) { return other != kNone && !spans_[other].is_taken(); };
  if (is_free(spans_[span].after)) {
    erase_free(spans_[span].after);
    absorb_next(span);
  }
  if (is_free(spans_[span].before)) {
    span = spans_[span].before;
    erase_free(span);
    absorb_next(span);
  }
  insert_free(span);
  freed.emptied_range = spans_[span].before == kNone && spans_[span].after == kNone;
  return freed;
}

std::size_t RangeAllocator::bin_of(std::size_t size) noexcept {
  const std::size_t granules = size / kGranule;
  const int shift = std::max(static_cast<int>(std::bit_width(granules)) - kBinBits - 1, 0);
  return (static_cast<std::size_t>(shift) << kBinBits) + (granules >> shift);
}

bool RangeAllocator::precedes(Index span, std::size_t size, std::uintptr_t address) const noexcept {
  const Span& ours = spans_[span];
  return ours.size != size ? ours.size < size : ours.address < address;
}

RangeAllocator::Index RangeAllocator::first_free_from(std::size_t size,
                                                      std::uintptr_t address) const noexcept {
  std::size_t bin = bin_of(size);
  if (bin < kListBins && bins_[bin] != kNone) return bins_[bin];
  Index found = kNone;
  for (Index span = bins_[bin]; span != kNone;) {
    if (precedes(span, size, address)) {
      span = spans_[span].right;
    } else {
      found = span;
      span = spans_[span].left;
    }
  }
  if (found != kNone) return found;

  ++bin;
  std::size_t word = bin / 64;
  std::uint64_t filled = filled_bins_[word] >> (bin % 64) << (bin % 64);
  if (filled == 0) {
    const std::uint64_t later_words = filled_words_ >> (word + 1) << (word + 1);
    if (later_words == 0) return kNone;
    word = static_cast<std::size_t>(std::countr_zero(later_words));
    filled = filled_bins_[word];
  }
  found = bins_[word * 64 + static_cast<std::size_t>(std::countr_zero(filled))];
  while (spans_[found].left != kNone) found = spans_[found].left;
  return found;
}

// A span's priority in its treap is a hash of its index, which keeps the depth logarithmic.

void RangeAllocator::insert_free(Index span) noexcept {
  Span& added = spans_[span];
  const std::size_t bin = bin_of(added.size);
  filled_bins_[bin / 64] |= std::uint64_t{1} << (bin % 64);
  filled_words_ |= std::uint64_t{1} << (bin / 64);
  if (bin < kListBins) {
    added.left = kNone;
    added.right = std::exchange(bins_[bin], span);
    spans_[added.right].left = span;
    return;
  }

  Index* link = &bins_[bin];
  while (*link != kNone && scramble(*link) > scramble(span)) {
    link = precedes(*link, added.size, added.address) ? &spans_[*link].right : &spans_[*link].left;
  }
  // Take this place, and deal what was here out to either side.
  Index* smaller = &added.left;
  Index* larger = &added.right;
  for (Index rest = std::exchange(*link, span); rest != kNone;) {
    if (precedes(rest, added.size, added.address)) {
      *smaller = rest;
      smaller = &spans_[rest].right;
      rest = *smaller;
    } else {
      *larger = rest;
      larger = &spans_[rest].left;
      rest = *larger;
    }
  }
  *smaller = *larger = kNone;
}

void RangeAllocator::erase_free(Index span) noexcept {
  const Span& erased = spans_[span];
  const std::size_t bin = bin_of(erased.size);
  if (bin < kListBins) {
    (erased.left != kNone ? spans_[erased.left].right : bins_[bin]) = erased.right;
    spans_[erased.right].left = erased.left;
  } else {
    erase_from_treap(span, bins_[bin]);
  }
  if (bins_[bin] != kNone) return;
  filled_bins_[bin / 64] &= ~(std::uint64_t{1} << (bin % 64));
  if (filled_bins_[bin / 64] == 0) filled_words_ &= ~(std::uint64_t{1} << (bin / 64));
}

void RangeAllocator::erase_from_treap(Index span, Index& root) noexcept {
  const Span& erased = spans_[span];
  Index* link = &root;
  while (*link != span) {
    link =
        precedes(*link, erased.size, erased.address) ? &spans_[*link].right : &spans_[*link].left;
  }
  // Zip the two children together in its place.
  Index smaller = erased.left;
  Index larger = erased.right;
  while (smaller != kNone && larger != kNone) {
    if (scramble(smaller) > scramble(larger)) {
      *link = smaller;
      link = &spans_[smaller].right;
      smaller = *link;
    } else {
      *link = larger;
      link = &spans_[larger].left;
      larger = *link;
    }
  }
  *link = smaller != kNone ? smaller : larger;
}

void RangeAllocator::reserve_for(std::size_t blocks) {
  if (spans_.size() + 2 * blocks >= std::numeric_limits<Index>::max()) throw std::bad_alloc();
  if (spans_.empty()) spans_.emplace_back();
  while (unused_spans_ < 2 * blocks) {
    spans_.emplace_back();
    recycle(static_cast<Index>(spans_.size() - 1));
  }
  if (live_blocks_ + blocks <= buckets_.size()) return;
  buckets_ = MappedVector<Index>(std::max<std::size_t>(64, std::bit_ceil(live_blocks_ + blocks)));
  for (Index span = 1; span < spans_.size(); ++span) {
    if (spans_[span].is_taken()) {
      spans_[span].left = std::exchange(bucket_of(spans_[span].address), span);
    }
  }
}

RangeAllocator::Index RangeAllocator::new_span() noexcept {
  --unused_spans_;
  return std::exchange(first_unused_, spans_[first_unused_].left);
}

void RangeAllocator::recycle(Index span) noexcept {
  ++unused_spans_;
  spans_[span].size = 0;
  spans_[span].left = std::exchange(first_unused_, span);
}

/// Shortens a span that is in no bin, and returns a new one for the rest of it.
RangeAllocator::Index RangeAllocator::split(Index span, std::size_t first_size) noexcept {
  const Index rest = new_span();
  Span& first = spans_[span];
  Span& second = spans_[rest];
  second.address = first.address + first_size;
  second.size = std::exchange(first.size, first_size) - first_size;
  second.before = span;
  second.after = std::exchange(first.after, rest);
  spans_[second.after].before = rest;
  return rest;
}

void RangeAllocator::absorb_next(Index span) noexcept {
  Span& first = spans_[span];
  const Index next = first.after;
  first.size += spans_[next].size;
  first.after = spans_[next].after;
  spans_[first.after].before = span;
  recycle(next);
}

RangeAllocator::Index& RangeAllocator::bucket_of(std::uintptr_t address) noexcept {
  return buckets_[(scramble(address / kGranule) >> 32) & (buckets_.size() - 1)];
}

}  // namespace tenure::detail
