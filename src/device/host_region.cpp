#include "device/host_region.hpp"

#include <tenure/base/bytes.hpp>
#include <tenure/base/errors.hpp>

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "base/align.hpp"

namespace tenure::detail {

Extent reserve_frames(std::size_t bytes) {
  void* const mapping = mmap(nullptr, bytes + kFrameBytes, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    throw OutOfMemory(
        fmt::format("cannot reserve {} of address space; free some blocks, or raise `ulimit -v`",
                    format_bytes(bytes)));
  }
  std::byte* const aligned = pointer_to(align_up(address_of(mapping), kFrameBytes));
  const std::size_t head = address_of(aligned) - address_of(mapping);
  if (head != 0) munmap(mapping, head);
  munmap(aligned + bytes, kFrameBytes - head);
  return {address_of(aligned), bytes};
}

bool move_pages(const void* source, std::size_t bytes, void* target, int flags) noexcept {
  return syscall(SYS_mremap, source, bytes, bytes, long{MREMAP_MAYMOVE | MREMAP_FIXED | flags},
                 target) != -1;
}

std::size_t HostRegion::frames_for(std::size_t bytes) noexcept {
  return align_up(bytes, kFrameBytes) / kFrameBytes;
}

HostRegion::HostRegion(std::vector<bool> frames)
    : Region(pointer_to(reserve_frames(frames.size() * kFrameBytes).address),
             frames.size() * kFrameBytes),
      is_unmapped(std::move(frames)) {}

HostRegion::~HostRegion() { for_each_mapped(0, size(), munmap); }

bool HostRegion::drop_pages(std::size_t offset, std::size_t bytes) const noexcept {
  constexpr int kDropLockedPages = 24;  // MADV_DONTNEED_LOCKED, from Linux 5.18 on
  return madvise(data() + offset, bytes, MADV_DONTNEED) == 0 ||
         madvise(data() + offset, bytes, kDropLockedPages) == 0;
}

void HostRegion::unmap(std::size_t offset, std::size_t bytes) noexcept {
  for_each_mapped(offset, offset + bytes, munmap);
  for (std::size_t at = offset; at < offset + bytes; at += kFrameBytes) {
    is_unmapped[at / kFrameBytes] = true;
  }
}

}  // namespace tenure::detail
