#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "device/mapped_allocator.hpp"
#include "workspace/common/block_note.hpp"

namespace tenure::detail {

/// Which addresses are taken: exact best fit with coalescing. Among equal spans it takes the lowest
/// or, if they are small, the last freed.
///
/// It never touches the addresses themselves, allocates only to track more spans than ever before,
/// and takes time logarithmic in the number of free spans of similar size. Not thread-safe.
class RangeAllocator {
 public:
  /// Every address and size is a multiple of this.
  static constexpr std::size_t kGranule = 64;

  struct Freed {
    std::size_t size;
    BlockNote note;
    bool emptied_range;
  };

  /// Spans of different ranges never merge, even if they touch.
  void add_range(std::uintptr_t address, std::size_t size);
  /// Give a whole range as it was added, of 4 KiB or more.
  bool remove_range_if_free(std::uintptr_t address, std::size_t size) noexcept;

  /// Forgets, for each free span, the part that `part_of(address, size)` returns, and then asks
  /// about what follows it, until the answer is empty. `forgotten(part)` is told of each.
  template <class Choose, class Tell>
  void remove_free_parts(Choose part_of, Tell forgotten) {
    for (const Index first : free_spans()) {
      for (Index span = first; span != kNone;) {
        const std::span<std::byte> part = part_of(spans_[span].address, spans_[span].size);
        if (part.empty()) break;
        span = remove_part(span, part);
        forgotten(part);
      }
    }
  }

  /// Forgets a free range of exactly this size, which is the largest, and returns its address or 0.
  std::uintptr_t remove_any_free_range(std::size_t size) noexcept;

  /// An address that is `phase` past a multiple of the alignment, or 0. If the best fit by
  /// size is misaligned, only spans that would fit at any address are tried.
  std::uintptr_t take(std::size_t size, std::size_t alignment, BlockNote note,
                      std::size_t phase = 0);

  /// Nothing if no block starts at `address`.
  std::optional<Freed> give_back(std::uintptr_t address) noexcept;

  /// Null if no block starts at `address`. Valid until the next change.
  [[nodiscard]] BlockNote* note_of(std::uintptr_t address) noexcept;

  /// Makes the first `size` bytes of the block at `address` a block with this note. The rest, if
  /// any, becomes a block with an empty one.
  void cut(std::uintptr_t address, std::size_t size, const BlockNote& note);

  /// The size of the block at `address`, which must be one.
  [[nodiscard]] std::size_t size_at(std::uintptr_t address) noexcept;
  /// Changes that size, or returns false if the addresses after the block are not free.
  bool resize(std::uintptr_t address, std::size_t size);

  /// Frees the bookkeeping for spans that are long gone, if that is most of it and there is memory
  /// for a copy of the rest.
  void compact() noexcept;

  /// Does every allocation that so many calls of `take` or `cut` need, so that they cannot throw.
  void reserve_for(std::size_t blocks);

  template <class Visit>
  void for_each_block(Visit visit) const {
    for (const Span& span : spans_) {
      if (span.is_taken()) visit(span.address, span.size, span.note);
    }
  }

  /// Calls `visit(address, size)` for each free span of 4 KiB or more. It must change none.
  template <class Visit>
  void for_each_large_free_span(Visit visit) const {
    for (std::size_t word = kListBins / 64; word < filled_bins_.size(); ++word) {
      for (std::uint64_t bits = filled_bins_[word]; bits != 0; bits &= bits - 1) {
        visit_treap(bins_[word * 64 + static_cast<std::size_t>(std::countr_zero(bits))], visit);
      }
    }
  }

  /// Whether the spans, the bins and the buckets agree. It is slow, and meant for assertions.
  [[nodiscard]] bool is_consistent() const noexcept;

 private:
  using Index = std::uint32_t;
  static constexpr Index kNone = 0;  // spans_[0] is a placeholder
  static constexpr Index kTaken = UINT32_MAX;

  // Free spans are binned by size, 32 bins to each doubling. Below 4 KiB a bin holds one size, and
  // is a list. Above, it is a treap.
  static constexpr int kBinBits = 5;
  static constexpr std::size_t kListBins = std::size_t{2} << kBinBits;
  static constexpr std::size_t kBins = 1280;

  struct Span {
    std::uintptr_t address = 0;
    std::size_t size = 0;
    BlockNote note;
    Index before = kNone;  // neighbours by address
    Index after = kNone;
    // Free: neighbours in the bin's list, or children in its treap. Taken: `left` chains the
    // bucket, and `right` is kTaken. Unused: `left` is the next.
    Index left = kNone;
    Index right = kNone;

    [[nodiscard]] bool is_taken() const noexcept { return right == kTaken; }
  };

  template <class Visit>
  void visit_treap(Index span, Visit& visit) const {
    for (; span != kNone; span = spans_[span].right) {
      visit_treap(spans_[span].left, visit);
      visit(spans_[span].address, spans_[span].size);
    }
  }

  static std::size_t bin_of(std::size_t size) noexcept;
  [[nodiscard]] bool precedes(Index span, std::size_t size, std::uintptr_t address) const noexcept;
  [[nodiscard]] Index first_free_from(std::size_t size, std::uintptr_t address) const noexcept;
  void insert_free(Index span) noexcept;
  void erase_free(Index span) noexcept;
  void erase_from_treap(Index span, Index& root) noexcept;

  [[nodiscard]] std::vector<Index> free_spans() const;
  /// Returns the free span that followed the part, if any.
  Index remove_part(Index span, std::span<std::byte> part);
  [[nodiscard]] Index taken_at(std::uintptr_t address) noexcept;
  /// Adds a copy of another allocator's span, after `before`.
  Index append(const Span& span, Index before) noexcept;
  void mark_taken(Index span, const BlockNote& note) noexcept;
  Index new_span() noexcept;
  void recycle(Index span) noexcept;
  Index split(Index span, std::size_t first_size) noexcept;
  void absorb_next(Index span) noexcept;
  Index& bucket_of(std::uintptr_t address) noexcept;

  MappedVector<Span> spans_;
  Index first_unused_ = kNone;
  std::size_t unused_spans_ = 0;

  std::array<Index, kBins> bins_{};
  std::array<std::uint64_t, kBins / 64> filled_bins_{};
  std::uint64_t filled_words_ = 0;  // of filled_bins_

  MappedVector<Index> buckets_;  // taken spans by address; a power of two of them
  std::size_t live_blocks_ = 0;
};

}  // namespace tenure::detail
