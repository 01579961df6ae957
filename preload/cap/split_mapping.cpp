#include "preload/cap/split_mapping.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <functional>
#include <new>

#include "preload/cap/next_call.hpp"
#include "swap/own_process.hpp"
#include "swap/storage.hpp"
#include "swap/uninterrupted.hpp"

namespace tenure::preload {
namespace {

using detail::Extent;
using detail::pointer_to;

/// In the order of their addresses. Empty unless they cover the pages, and are all of one file.
detail::SwapVector<Extent> pieces_of(Extent pages) noexcept try {
  const detail::Uninterrupted uninterrupted;
  detail::SwapVector<Extent> pieces;
  // Each frame is one, and a discard can cut it further.
  pieces.reserve(pages.bytes / detail::kernel_page_bytes());
  std::uintptr_t covered = pages.address;
  ino_t inode = 0;
  const auto note = [&](const detail::Mapping& mapping) {
    if (covered == pages.end() || !mapping.pages.contains(covered)) return;
    if (pieces.empty()) inode = mapping.inode;
    if (mapping.inode == 0 || mapping.inode != inode) return;
    pieces.push_back(mapping.pages.overlap({covered, pages.end() - covered}));
    covered = pieces.back().end();
  };
  if (!detail::for_each_mapping(std::ref(note)) || covered != pages.end()) pieces.clear();
  return pieces;
} catch (const std::bad_alloc&) {
  return {};
}

bool remap_piece(Extent piece, std::size_t growth, int flags, std::byte* target) noexcept {
  return call_next<"mremap", void*>(pointer_to(piece.address), piece.bytes, piece.bytes + growth,
                                    flags, target) != MAP_FAILED;
}

}  // namespace

void* remap_split_file(Extent pages, std::size_t new_bytes, int flags, void* target) noexcept {
  const Extent kept{pages.address, std::min(pages.bytes, new_bytes)};
  const detail::SwapVector<Extent> pieces = pieces_of(kept);
  if (pieces.size() < 2) return errno = EFAULT, MAP_FAILED;
  std::size_t growth = new_bytes - kept.bytes;
  const bool must_move = (flags & ~MREMAP_MAYMOVE) != 0;
  if (!must_move && remap_piece(pieces.back(), growth, 0, nullptr))
    return pointer_to(pages.address);
  if ((flags & MREMAP_MAYMOVE) == 0) return MAP_FAILED;

  const bool is_fixed = (flags & MREMAP_FIXED) != 0;
  if (!is_fixed) {
    target = call_next<"mmap", void*>(nullptr, new_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
                                      -1, 0L);
    if (target == MAP_FAILED) return MAP_FAILED;
  }
  // The last goes first, because only that move takes more of anything, and so can fail.
  for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
    std::byte* const place = static_cast<std::byte*>(target) + (piece->address - pages.address);
    if (remap_piece(*piece, std::exchange(growth, 0), flags | MREMAP_FIXED, place)) continue;
    if (!is_fixed) call_next<"munmap">(target, new_bytes);
    return MAP_FAILED;
  }
  if (kept.bytes != pages.bytes)
    call_next<"munmap">(pointer_to(kept.end()), pages.bytes - kept.bytes);
  return target;
}

}  // namespace tenure::preload
