#include "plan/occupancy.hpp"

#include <algorithm>
#include <bit>

namespace tenure::planner {

Occupancy::Occupancy(const Part& part, Budget& budget)
    : part_(part),
      budget_(budget),
      leaf_count_(std::bit_ceil(part.sections)),
      nodes_(std::size_t{leaf_count_} + part.sections) {
  budget_.charge(50 * nodes_.size());
  std::vector<const Item*> pinned;
  for (const Item& item : part_.items) {
    if (item.is_pinned()) pinned.push_back(&item);
  }
  // From the bottom up, so that each range goes at the end of its vectors.
  std::stable_sort(pinned.begin(), pinned.end(),
                   [](const Item* a, const Item* b) { return a->pin < b->pin; });
  for (const Item* item : pinned) add(*item, item->pin);
}

template <class Inside, class Straddling>
void Occupancy::for_each_node(const Piece& piece, Inside&& inside, Straddling&& straddling) {
  const Index begin = piece.begin + leaf_count_;
  const Index end = piece.end + leaf_count_;
  for (Index left = begin, right = end; left < right; left /= 2, right /= 2) {
    if (left % 2 == 1) inside(nodes_[left++]);
    if (right % 2 == 1) inside(nodes_[--right]);
  }
  for (int level = 1; (leaf_count_ >> level) > 0; ++level) {
    const Index left = begin >> level;
    const Index right = (end - 1) >> level;
    const bool left_straddles = left << level != begin;
    const bool right_straddles = (right + 1) << level != end;
    if (left_straddles) straddling(nodes_[left]);
    if (right_straddles && !(left_straddles && left == right)) straddling(nodes_[right]);
  }
}

void Occupancy::unite(Ranges& ranges, Range range) {
  const auto first = std::partition_point(ranges.begin(), ranges.end(),
                                          [&](const Range& old) { return old.high < range.low; });
  budget_.charge(8 + 3 * std::bit_width(ranges.size()));
  if (first != ranges.end() && first->low <= range.low && range.high <= first->high) return;
  auto last = first;
  for (; last != ranges.end() && last->low <= range.high; ++last) {
    range = {std::min(range.low, last->low), std::max(range.high, last->high)};
  }
  if (last - first != 1) budget_.charge(20 + static_cast<std::uint64_t>(ranges.end() - last) / 3);
  if (first == last) {
    ranges.insert(first, range);
  } else {
    *first = range;
    ranges.erase(first + 1, last);
  }
}

void Occupancy::add(const Item& item, Bytes offset) {
  part_.for_each_piece(item, [&](const Piece& piece) {
    const Range range{offset + piece.low, offset + piece.low + part_.footprint(piece)};
    for_each_node(
        piece,
        [&](Node& node) {
          // A leaf never straddles, so nothing reads what it holds throughout.
          if (&node < nodes_.data() + leaf_count_) unite(node.throughout, range);
          unite(node.anywhere, range);
        },
        [&](Node& node) { unite(node.anywhere, range); });
  });
}

Bytes Occupancy::lowest_fit(const Item& item, Bytes from) {
  cursors_.clear();
  part_.for_each_piece(item, [&](const Piece& piece) {
    const auto watch = [&](const Ranges& ranges) {
      if (ranges.empty()) return;
      cursors_.push_back({ranges.data(), ranges.data() + ranges.size(), {piece.low, piece.high}});
    };
    for_each_node(
        piece, [&](const Node& node) { watch(node.anywhere); },
        [&](const Node& node) { watch(node.throughout); });
  });

  Bytes offset = round_up(from, item.alignment);
  std::uint64_t work = 0;
  for (Bytes tried = -1; tried != offset;) {
    tried = offset;
    for (Cursor& cursor : cursors_) {
      const Range* range = cursor.next;
      for (; range != cursor.end && range->low < offset + cursor.piece.high; ++range) {
        offset = std::max(offset, round_up(range->high - cursor.piece.low, item.alignment));
      }
      work += 2 + static_cast<std::uint64_t>(range - cursor.next);
      cursor.next = range;
    }
  }
  budget_.charge(60 + 2 * work);
  return offset;
}

}  // namespace tenure::planner
