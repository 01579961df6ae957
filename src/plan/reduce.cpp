#include "plan/reduce.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "trace/block_rules.hpp"
#include "trace/uses.hpp"

namespace tenure::planner {
namespace {

using detail::for_each_use;
using detail::Use;

bool precedes(const Block& a, const Block& b) {
  const auto key = [](const Block& x) {
    return std::tie(x.lower, x.upper, x.size, x.alignment, x.offset);
  };
  if (key(a) != key(b)) return key(a) < key(b);
  return std::lexicographical_compare(
      a.gaps.begin(), a.gaps.end(), b.gaps.begin(), b.gaps.end(), [](const Gap& x, const Gap& y) {
        return std::tie(x.lower, x.upper, x.window_lower, x.window_upper) <
               std::tie(y.lower, y.upper, y.window_lower, y.window_upper);
      });
}

/// Finds the grain, the step of heights and the bound that single blocks set.
void measure(std::span<const Block> blocks, Reduction& reduction) {
  Bytes total = 0;
  Bytes common_alignment = 0;
  Bytes step = 0;
  const auto divide = [](Bytes& divisor, Bytes bytes) {
    if (divisor != 1 && (divisor == 0 || bytes % divisor != 0)) divisor = std::gcd(divisor, bytes);
  };
  for (const Block& block : blocks) {
    const auto alignment = static_cast<Bytes>(block.alignment);
    const auto top = static_cast<Bytes>(block.offset.value_or(0) + block.size);
    reduction.lower_bound = std::max(reduction.lower_bound, top);
    total += static_cast<Bytes>(block.size) + alignment;
    if (total > static_cast<Bytes>(detail::kMaxTotalBytes) - reduction.lower_bound) {
      detail::throw_total_too_large();
    }
    divide(step, top);
    divide(step, static_cast<Bytes>(block.size));
    for_each_use(block, [&](const Use& use) {
      divide(common_alignment, alignment);
      divide(common_alignment, use.low);
      divide(step, use.low);
      divide(step, use.high);
    });
  }
  // If every sum of sizes is aligned, alignment leaves no holes.
  const auto is_aligned = [&](const Block& block) {
    return step % static_cast<Bytes>(block.alignment) == 0;
  };
  if (!std::all_of(blocks.begin(), blocks.end(), is_aligned)) {
    for (const Block& block : blocks) {
      if (block.alignment > 1) divide(step, static_cast<Bytes>(block.alignment));
    }
  }
  reduction.height_step = std::max<Bytes>(step, 1);
  reduction.grain = std::max(common_alignment, reduction.height_step);
}

/// Every block's pieces, block after block, with time as sections.
std::vector<Piece> cut_into_sections(std::span<const Block> blocks) {
  struct Event {
    std::int64_t time;
    Index piece;
  };
  std::vector<Piece> pieces;
  std::vector<Event> starts;
  std::vector<Event> ends;
  pieces.reserve(blocks.size());
  starts.reserve(blocks.size());
  ends.reserve(blocks.size());
  for (const Block& block : blocks) {
    for_each_use(block, [&](const Use& use) {
      starts.push_back({use.lower, static_cast<Index>(pieces.size())});
      ends.push_back({use.upper, static_cast<Index>(pieces.size())});
      pieces.push_back({.low = use.low, .high = use.high});
    });
  }
  // Events are often nearly in order, where merging is several times faster than quicksort.
  const auto earlier = [](const Event& a, const Event& b) { return a.time < b.time; };
  std::stable_sort(starts.begin(), starts.end(), earlier);
  std::stable_sort(ends.begin(), ends.end(), earlier);

  Index section = 0;
  auto start = starts.begin();
  for (const Event& end : ends) {
    const auto first_start = start;
    for (; start != starts.end() && start->time < end.time; ++start) {
      pieces[start->piece].begin = section;
    }
    if (start != first_start) ++section;
    pieces[end.piece].end = section;
  }
  return pieces;
}

/// No plan is below this if the pieces start at multiples of `grain`: all but the top one are
/// padded.
Bytes padded_peak(std::span<const Piece> pieces, Bytes grain) {
  Index sections = 0;
  for (const Piece& piece : pieces) sections = std::max(sections, piece.end);
  std::vector<Bytes> load(sections + 1);
  const auto padding = [&](const Piece& piece) { return round_up(piece.high, grain) - piece.high; };
  for (const Piece& piece : pieces) {
    load[piece.begin] += piece.high - piece.low + padding(piece);
    load[piece.end] -= piece.high - piece.low + padding(piece);
  }
  std::partial_sum(load.begin(), load.end(), load.begin());

  const auto peak = std::max_element(load.begin(), load.end());
  const auto section = static_cast<Index>(peak - load.begin());
  Bytes spared = 0;
  for (const Piece& piece : pieces) {
    if (piece.begin <= section && section < piece.end) spared = std::max(spared, padding(piece));
  }
  return *peak - spared;
}

void bound_by_load(std::span<const Piece> pieces, Reduction& reduction) {
  reduction.floor = padded_peak(pieces, 1);
  reduction.lower_bound =
      std::max({reduction.lower_bound, reduction.floor, padded_peak(pieces, reduction.grain)});
}

/// The items of each coarser alignment need their padding too, whatever lies between them.
void bound_by_alignment(Reduction& reduction) {
  constexpr std::size_t kMostAlignments = 8;
  std::set<Bytes> alignments;
  for (const Item& item : reduction.items) {
    if (reduction.grain % item.alignment != 0) alignments.insert(item.alignment);
    if (alignments.size() > kMostAlignments) alignments.erase(alignments.begin());
  }
  for (const Bytes alignment : alignments) {
    std::vector<Piece> aligned;
    for (const Item& item : reduction.items) {
      if (item.piece_count != 0 || item.alignment % alignment != 0) continue;
      aligned.push_back({item.begin, item.end, 0, item.size});
    }
    reduction.lower_bound = std::max(reduction.lower_bound, padded_peak(aligned, alignment));
  }
}

void make_items(std::span<const Block> blocks, std::span<const Piece> pieces,
                Reduction& reduction) {
  struct Entry {
    Index begin;
    Index end;
    Bytes size;
    Index block;
    Index first_piece;
  };
  const auto count_pieces = [](const Block& block) {
    Index count = 0;
    for_each_use(block, [&](const Use&) { ++count; });
    return count;
  };
  std::vector<Entry> entries;
  entries.reserve(blocks.size());
  for (Index block = 0, first = 0; block < blocks.size(); ++block) {
    const Index count = count_pieces(blocks[block]);
    if (count == 0) continue;
    entries.push_back({pieces[first].begin, pieces[first + count - 1].end,
                       static_cast<Bytes>(blocks[block].size), block, first});
    first += count;
  }
  std::stable_sort(entries.begin(), entries.end(), [&](const Entry& a, const Entry& b) {
    if (a.begin != b.begin) return a.begin < b.begin;
    if (a.end != b.end) return a.end > b.end;
    return a.size != b.size ? a.size > b.size : precedes(blocks[a.block], blocks[b.block]);
  });

  reduction.items.reserve(entries.size());
  reduction.blocks.reserve(entries.size());
  for (const Entry& entry : entries) {
    const Block& block = blocks[entry.block];
    Item item{entry.begin, entry.end, entry.size, static_cast<Bytes>(block.alignment)};
    if (block.offset) item.pin = static_cast<Bytes>(*block.offset);
    if (!block.gaps.empty()) {
      item.first_piece = static_cast<Index>(reduction.pieces.size());
      item.piece_count = count_pieces(block);
      const auto own = pieces.subspan(entry.first_piece, item.piece_count);
      reduction.pieces.insert(reduction.pieces.end(), own.begin(), own.end());
    }
    reduction.items.push_back(item);
    reduction.blocks.push_back(entry.block);
  }
}

/// An item, and the later ones that it is chained to by overlaps.
struct Chain {
  Index end_item;
  Index end_section;
  /// The least shift that keeps all of them aligned, or 0 if pins or gaps forbid shifting them.
  Bytes shift;
};

Bytes common_shift(Bytes a, Bytes b) {
  if (a == b) return a;
  if (a == 0 || b == 0) return 0;
  Bytes multiple = 0;
  return __builtin_mul_overflow(a / std::gcd(a, b), b, &multiple) ? 0 : multiple;
}

std::vector<Chain> find_chains(std::span<const Item> items) {
  std::vector<Chain> chains(items.size());
  for (auto first = static_cast<Index>(items.size()); first-- > 0;) {
    const Item& item = items[first];
    Chain chain{first + 1, item.end, item.is_pinned() || item.piece_count > 0 ? 0 : item.alignment};
    while (chain.end_item < items.size() && items[chain.end_item].begin < chain.end_section) {
      const Chain& next = chains[chain.end_item];
      chain = {next.end_item, std::max(chain.end_section, next.end_section),
               common_shift(chain.shift, next.shift)};
    }
    chains[first] = chain;
  }
  return chains;
}

void split(Reduction& reduction) {
  const std::vector<Chain> chains = find_chains(reduction.items);
  reduction.offsets.resize(chains.size());
  std::vector<Index> stacked;  // the items beneath the current one
  for (Index first = 0; first < chains.size();) {
    while (!stacked.empty() && chains[stacked.back()].end_item <= first) stacked.pop_back();
    const Bytes base =
        stacked.empty() ? 0
                        : reduction.offsets[stacked.back()] + reduction.items[stacked.back()].size;
    const Chain& chain = chains[first];
    const Item item = reduction.items[first];
    if (item.end == chain.end_section && chain.shift != 0 && item.size % chain.shift == 0) {
      reduction.offsets[first] = base;
      stacked.push_back(first++);
      continue;
    }
    reduction.parts.push_back(
        {first, chain.end_item - first, chain.end_section - item.begin, base});
    const auto renumber = [&](auto& member) {
      member.begin -= item.begin;
      member.end -= item.begin;
    };
    for (; first < chain.end_item; ++first) {
      Item& member = reduction.items[first];
      renumber(member);
      std::for_each_n(reduction.pieces.begin() + member.first_piece, member.piece_count, renumber);
    }
  }
}

}  // namespace

Reduction reduce(std::span<const Block> blocks) {
  Reduction reduction;
  measure(blocks, reduction);
  {
    const std::vector<Piece> pieces = cut_into_sections(blocks);
    bound_by_load(pieces, reduction);
    make_items(blocks, pieces, reduction);
  }
  bound_by_alignment(reduction);
  split(reduction);
  return reduction;
}

}  // namespace tenure::planner
