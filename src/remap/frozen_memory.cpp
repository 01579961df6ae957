#include "remap/frozen_memory.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "device/address_map.hpp"
#include "device/host_region.hpp"
#include "device/machine.hpp"
#include "os/direct_mapping.hpp"
#include "os/process_files.hpp"

namespace tenure::detail {
namespace {

/// One for this process, and one for each ancestor that it was forked from.
constinit std::array<FileId, 64> store_files{};
constinit std::atomic<std::size_t> store_file_count = 0;

/// A frame's mark holds until the next review, so a review need not clear a table that can be vast.
constinit AddressMap<std::atomic<std::uint32_t>> frozen_frames;
constinit std::atomic<std::uint32_t> reviews = 1;
constinit std::atomic<std::ptrdiff_t> spare_mappings = 0;
constinit std::atomic<std::size_t> most_mappings = 0;  // 0 until pages may be replaced

Origin origin_of(std::uintptr_t address, FindOrigin find_origin) noexcept {
  return find_origin != nullptr ? find_origin(address) : Origin();
}

bool restore_origin(Extent pages, int protection, FindOrigin find_origin) noexcept {
  while (pages.bytes != 0) {
    const Origin origin = origin_of(pages.address, find_origin);
    const Extent part{pages.address, std::min(pages.bytes, origin.bytes)};
    // An allocator that discards every other page could use up the process's mappings.
    const bool can_clear = origin.descriptor < 0 && (protection & PROT_WRITE) != 0;
    if (can_clear && part.bytes < kFrameBytes && !take_spare_mappings(2)) {
      std::memset(pointer_to(part.address), 0, part.bytes);
    } else if (map_private(part, protection, MAP_FIXED, origin.descriptor, origin.offset) == 0) {
      return false;
    }
    pages = {part.end(), pages.bytes - part.bytes};
  }
  return true;
}

/// The last piece of a range that could have been one mapping, or nothing.
std::optional<Mapping> last_piece_of(Extent pages) noexcept {
  std::optional<Mapping> last;
  bool is_whole = true;
  const bool has_seen_all = process_files.maps.for_each_in(pages, [&](const Mapping& piece) {
    is_whole &= !piece.is_shared &&
                piece.pages.address == (last ? last->pages.end() : pages.address) &&
                (!last || last->protection == piece.protection);
    last = piece;
  });
  return has_seen_all && is_whole && last && last->pages.end() == pages.end() ? last : std::nullopt;
}

/// Maps what would follow the last piece.
bool map_growth(const Mapping& last, Extent growth, int placement,
                FindOrigin find_origin) noexcept {
  const Origin origin = origin_of(last.pages.end() - kernel_page_bytes(), find_origin);
  const std::size_t offset = origin.descriptor < 0 ? 0 : origin.offset + kernel_page_bytes();
  return growth.bytes == 0 ||
         map_private(growth, last.protection, placement, origin.descriptor, offset) != 0;
}

}  // namespace

void expect_replaced_pages() noexcept { most_mappings = max_mappings(); }

bool add_store_file(FileId file) noexcept {
  if (store_file_count == store_files.size()) return false;
  store_files[store_file_count] = file;
  ++store_file_count;
  return true;
}

void forget_store_files() noexcept { store_file_count = 0; }

bool is_frozen(const Mapping& mapping) noexcept {
  const auto files = std::span(store_files).first(store_file_count);
  return std::ranges::find(files, mapping.file) != files.end();
}

bool has_store_files() noexcept { return store_file_count != 0; }

bool may_be_frozen(Extent memory) noexcept {
  if (most_mappings == 0) return false;
  const Extent frames = memory.touched_frames();
  const std::uint32_t least_mark = reviews;  // first, since a review can come at any time
  for (std::uintptr_t frame = frames.address; frame < frames.end(); frame += kFrameBytes) {
    const std::atomic<std::uint32_t>* const mark = frozen_frames.find(frame);
    if (mark != nullptr && *mark >= least_mark) return true;
  }
  return false;
}

bool has_frozen_pages(Extent pages) noexcept {
  if (!may_be_frozen(pages)) return false;
  bool is_found = false;
  const auto look = [&](const Mapping& mapping) { is_found |= is_replaced(mapping); };
  return !process_files.maps.for_each_in(pages, look) || is_found;
}

bool note_frozen(Extent pages) noexcept {
  bool is_noted = true;
  pages.for_each_frame([&](std::uintptr_t frame) {
    std::atomic<std::uint32_t>* const mark = frozen_frames.make(frame);
    if (mark == nullptr) return (void)(is_noted = false);
    for (std::uint32_t old = *mark; old < reviews;) mark->compare_exchange_weak(old, reviews);
  });
  return is_noted;
}

void note_not_frozen(Extent frames) noexcept {
  frames.for_each_frame([](std::uintptr_t frame) {
    if (std::atomic<std::uint32_t>* const mark = frozen_frames.find(frame)) *mark = 0;
  });
}

void review_frozen(std::span<const Mapping> mappings) noexcept {
  ++reviews;
  for (const Mapping& mapping : mappings) {
    if (is_replaced(mapping)) (void)note_frozen(mapping.pages);
  }
  spare_mappings = static_cast<std::ptrdiff_t>(most_mappings / 4 * 3) - std::ssize(mappings);
}

bool take_spare_mappings(std::size_t count) noexcept {
  return (spare_mappings -= static_cast<std::ptrdiff_t>(count)) >= 0;
}

bool discard_frozen(Extent pages, FindOrigin find_origin) noexcept {
  bool is_discarded = true;
  const bool has_seen_all = process_files.maps.for_each_in(pages, [&](const Mapping& mapping) {
    if (is_replaced(mapping))
      is_discarded &= restore_origin(mapping.pages, mapping.protection, find_origin);
  });
  return has_seen_all && is_discarded;
}

std::optional<std::uintptr_t> remap_in_pieces(Extent pages, std::size_t new_bytes, int flags,
                                              std::uintptr_t target,
                                              FindOrigin find_origin) noexcept {
  const Extent kept{pages.address, std::min(pages.bytes, new_bytes)};
  const std::size_t growth = new_bytes - kept.bytes;
  const bool is_fixed = (flags & MREMAP_FIXED) != 0;
  const bool keeps_source = (flags & MREMAP_DONTUNMAP) != 0;
  const bool may_move = (flags & MREMAP_MAYMOVE) != 0;
  if (((is_fixed || keeps_source) && !may_move) || (keeps_source && new_bytes != pages.bytes) ||
      (is_fixed && pages.overlap({target, new_bytes}).bytes != 0)) {
    return errno = EINVAL, std::nullopt;
  }
  const std::optional<Mapping> last = last_piece_of(kept);
  if (!last) return errno = EFAULT, std::nullopt;
  if (!is_fixed && !keeps_source) {
    if (map_growth(*last, {kept.end(), growth}, MAP_FIXED_NOREPLACE, find_origin))
      return pages.address;
    if (!may_move) return errno = ENOMEM, std::nullopt;
  }

  // What takes more of anything, and so can fail, comes first.
  if (!is_fixed) target = map_private({0, new_bytes}, PROT_NONE, 0);
  if (target == 0) return errno = ENOMEM, std::nullopt;
  if (!note_frozen({target, kept.bytes}) ||
      !map_growth(*last, {target + kept.bytes, growth}, MAP_FIXED, find_origin)) {
    if (!is_fixed) unmap({target, new_bytes});
    return errno = ENOMEM, std::nullopt;
  }
  bool has_moved = true;
  process_files.maps.for_each_in(kept, [&](const Mapping& piece) {
    std::byte* const source = pointer_to(piece.pages.address);
    std::byte* const place = pointer_to(target + (piece.pages.address - pages.address));
    // Before Linux 5.13, a mapping of a file cannot both move and stay.
    if (has_moved && !move_pages(source, piece.pages.bytes, place, flags & MREMAP_DONTUNMAP))
      has_moved = errno == EINVAL && move_pages(source, piece.pages.bytes, place, 0);
    if (has_moved && keeps_source && !piece.is_anonymous())
      has_moved = restore_origin(piece.pages, piece.protection, find_origin);
  });
  if (!has_moved) return std::nullopt;
  if (kept.bytes != pages.bytes) unmap({kept.end(), pages.bytes - kept.bytes});
  return target;
}

}  // namespace tenure::detail
