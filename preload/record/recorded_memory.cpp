#include "preload/record/recorded_memory.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace tenure::preload {
namespace {

using detail::journal::Kind;

/// Empty if the kernel would refuse it.
detail::Extent mapped_pages(const void* first, std::size_t bytes) noexcept {
  const std::size_t page_bytes = detail::kernel_page_bytes();
  if (detail::address_of(first) % page_bytes != 0 || bytes > detail::kMaxBytes) return {};
  return {detail::address_of(first), detail::align_up(bytes, page_bytes)};
}

}  // namespace

void* record_block(void* block, std::size_t bytes, const void* caller, Charge replaced) noexcept {
  const bool is_large_block = bytes >= kLeastRecordedBytes;
  const std::size_t counted =
      is_large_block ? bytes : small_block_sampler.pick(detail::address_of(block));
  if (!is_recording_on()) return block;
  const bool is_picked = block != nullptr && counted != 0;
  const RecorderVisit recorder(is_picked, caller);
  if (recorder && is_picked) {
    recorder->add_block(is_large_block ? Kind::Large : Kind::Small,
                        {detail::address_of(block), is_large_block ? bytes : footprint_of(bytes)},
                        counted, caller, replaced);
  } else if (recorder && replaced.site != 0) {
    recorder->release(replaced);
  }
  return block;
}

Charge take_recorded(const void* block, bool keeps_count) noexcept {
  const RecorderVisit recorder;
  return recorder ? recorder->take_block(detail::address_of(block), keeps_count) : Charge();
}

/// Allocators that map far ahead of their needs say that they need no reserve.
void record_mapping(void* mapped, std::size_t bytes, int protection, int flags,
                    const void* caller) noexcept {
  if (!is_recording_on() || mapped == MAP_FAILED) return;
  if (is_mapping_arena || (flags & MAP_TYPE) != MAP_PRIVATE || (flags & MAP_ANONYMOUS) == 0) {
    if ((flags & MAP_FIXED) != 0) unrecord_mappings(mapped, bytes);
    return;
  }
  const detail::Extent pages = mapped_pages(mapped, bytes);
  const bool is_to_be_filled = (protection & PROT_WRITE) != 0 && (flags & MAP_NORESERVE) == 0;
  const RecorderVisit recorder(/*makes_journal=*/bytes >= kLeastRecordedBytes, caller);
  if (recorder) recorder->add_mapping(pages, is_to_be_filled ? pages.bytes : 0, caller, {});
}

Charge unrecord_mappings(void* first, std::size_t bytes, bool is_resized) noexcept {
  const RecorderVisit recorder;
  return recorder ? recorder->take_mappings(mapped_pages(first, bytes), is_resized) : Charge();
}

void record_remapping(void* first, std::size_t bytes, const void* caller,
                      Charge replaced) noexcept {
  if (replaced.site == 0) return;
  const detail::Extent pages = mapped_pages(first, bytes);
  if (const RecorderVisit recorder; recorder)
    recorder->add_mapping(pages, std::min(replaced.bytes, pages.bytes), caller, replaced);
}

}  // namespace tenure::preload
